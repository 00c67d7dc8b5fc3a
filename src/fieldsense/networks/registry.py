"""The architectures by name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.networks.adapnet import AdapNet
from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.cmode import CMoDE
from fieldsense.networks.fast import LARGE, Fast
from fieldsense.networks.late import Late
from fieldsense.networks.lfc import LateFusedConvolution
from fieldsense.networks.localization import vlocnet
from fieldsense.networks.localization.places import PlaceNetwork
from fieldsense.networks.motion.base import MotionNetwork
from fieldsense.networks.motion.fast import FastMotion
from fieldsense.networks.motion.smsnet import PLUS_PLUS, SMSnet
from fieldsense.networks.ssma import SSMA
from fieldsense.networks.stack import Stack
from fieldsense.networks.terrain.base import TerrainNetwork
from fieldsense.networks.terrain.fast import FastTerrain
from fieldsense.networks.terrain.terrainnet import TerrainNet, TerrainNetPP
from fieldsense.networks.upnet import UpNet
from fieldsense.networks.voting import Average, Maximum

Network = SegmentationNetwork[Any]
Builder = Callable[..., Network]
Built = TypeVar("Built")

DEFAULT_EXPERT = "adapnet++"


def _single(name: str, kind: Builder) -> Builder:
    def make(sensors: Sequence[str], classes: int, **options: Any) -> Network:
        if len(sensors) > 1:
            raise InputError(
                f"{name} takes one sensor. Use --sensors {sensors[0]}, or for all of them --model ssma, "
                f"or a fusion such as --model cmode with `network: {{expert: {name}}}` in the config file."
            )
        return kind(classes, **options)

    return make


def _over_experts(kind: Builder) -> Builder:
    """A fusion of a network a sensor. The options that `kind` does not take go to each expert.

    `per_sensor` adds to those for one sensor, or replaces them if it names an `expert` of its own.
    `trained` holds experts that need no building; `per_sensor` then says how to build their like.
    """

    def make(
        sensors: Sequence[str],
        classes: int,
        pretrained: bool | Path = False,
        per_sensor: Mapping[str, Mapping[str, Any]] | None = None,
        trained: Mapping[str, Network] | None = None,
        **options: Any,
    ) -> Network:
        own, common = _shared_out(kind, sensors, options)
        per_sensor, trained = dict(per_sensor or {}), trained or {}
        if not all(isinstance(one, Mapping) for one in per_sensor.values()):
            raise ValueError("per_sensor is of the form {SENSOR: {expert: NAME}}")
        if unknown := [name for name in per_sensor if name not in sensors]:
            raise ValueError(f"per_sensor names {unknown[0]}, but the sensors are {', '.join(sensors)}")
        if len(trained) == len(sensors):  # then nothing else would notice a misspelt option
            with torch.device("meta"):
                _expert(sensors[0], classes, False, **common)
        experts, recorded = [], {"expert": common["expert"]}
        for sensor in sensors:
            given = dict(per_sensor.get(sensor, {}))
            given = given if "expert" in given else common | given
            experts.append(trained.get(sensor) or _expert(sensor, classes, pretrained, **given))
            if sensor in per_sensor:
                per_sensor[sensor] = given | experts[-1].options
            else:
                recorded |= experts[-1].options
        network = kind(experts, classes, **own)
        network.options |= recorded | {"per_sensor": per_sensor}
        return network

    return make


def _stack(sensors: Sequence[str], classes: int, pretrained: bool | Path = False, **options: Any) -> Network:
    own, common = _shared_out(Stack, sensors, options)
    network = Stack(_expert(sensors[0], classes, pretrained, **common), len(sensors), **own)
    network.options = {"expert": common["expert"]} | network.network.options
    return network


def _shared_out(
    kind: Builder, sensors: Sequence[str], options: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A fusion's own options, and its experts'."""
    if len(sensors) < 2:
        raise InputError(
            f"A fusion needs two or more sensors, but there is only {sensors[0]}. "
            f"Name more with --sensors, or use --model {options.get('expert', DEFAULT_EXPERT)}."
        )
    keywords = inspect.getfullargspec(kind).kwonlyargs
    own = {key: value for key, value in options.items() if key in keywords}
    return own, {"expert": DEFAULT_EXPERT} | {key: options[key] for key in options if key not in own}


def _expert(sensor: str, classes: int, pretrained: bool | Path, /, expert: str, **options: Any) -> Network:
    if expert not in EXPERTS:
        raise InputError(f"{expert} is not a single-sensor network. {suggestion(str(expert), EXPERTS)}")
    return build(expert, [sensor], classes, **options | {"pretrained": pretrained})


EXPERTS: dict[str, Builder] = {
    "fast": Fast,
    "fast-large": lambda sensors, classes, **options: Fast(sensors, classes, **LARGE | options),
    "upnet": _single("upnet", UpNet),
    "adapnet": _single("adapnet", AdapNet),
    "adapnet++": _single("adapnet++", AdapNetPP),
}
"""The architectures that work from one sensor."""
EXPERT_FUSIONS: dict[str, Builder] = {
    "cmode": _over_experts(CMoDE),
    "lfc": _over_experts(LateFusedConvolution),
    "late": _over_experts(Late),
    "average": _over_experts(Average),
    "maximum": _over_experts(Maximum),
}
_JOINT: dict[str, Builder] = {"ssma": SSMA, "stack": _stack}
ARCHITECTURES = EXPERTS | _JOINT | EXPERT_FUSIONS


TERRAIN: dict[str, Callable[..., TerrainNetwork]] = {
    "fast": FastTerrain,
    "terrainnet": TerrainNet,
    "terrainnet++": TerrainNetPP,
    "m1": partial(TerrainNet, pooling=False),
    "m2": TerrainNet,
    "m3": partial(TerrainNetPP, pooling=False),
    "m4": TerrainNetPP,
}


MOTION: dict[str, Callable[..., MotionNetwork]] = {
    "fast": FastMotion,
    "smsnet": SMSnet,
    "smsnet++": partial(SMSnet, **PLUS_PLUS),
}


LOCALIZATION: dict[str, Callable[..., Any]] = {
    "fast": PlaceNetwork,
    "vlocnet": vlocnet.VLocNet,
    "vlocnet++": partial(vlocnet.VLocNet, **vlocnet.PLUS_PLUS),
}


def build(name: str, sensors: Sequence[str], classes: int, /, **options: Any) -> Network:
    """A segmentation network."""
    return build_from(ARCHITECTURES, name, sensors, classes, **options)


def build_from(
    kinds: Mapping[str, Callable[..., Built]], name: str, /, *arguments: Any, **options: Any
) -> Built:
    if name not in kinds:
        raise InputError(f"There is no model named {name}. {suggestion(name, kinds)}")
    try:
        return kinds[name](*arguments, **options)
    except InputError:
        raise
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be built with these options: {error}. Correct `network`.") from error
