"""Trained single-sensor models as the experts of a fusion: whether they fit it and the data."""

import logging
from collections.abc import Mapping
from pathlib import Path

from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.networks.registry import EXPERT_FUSIONS
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.sensors.derived import Derived
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.sensors.spec import Sensor
from fieldsense.training.job import Request
from fieldsense.training.segmentation.start import as_learnt

log = logging.getLogger(__name__)


def reused_experts(request: Request, data: SegmentationData) -> dict[str, SegmentationManifest]:
    """The manifest of each model that the config's `experts` names, by sensor."""
    folders: dict[str, Path] = request.config.experts
    if folders and request.start:
        raise InputError(f"{request.start} already holds its experts. Remove `experts`, or --from.")
    if folders and request.model not in (takers := [*EXPERT_FUSIONS, "ssma"]):
        raise InputError(
            f"{request.model or 'fast'} has no experts. Remove `experts`, or set --model to one of "
            f"{', '.join(takers)}."
        )
    sensors, experts = {s.name: s for s in (*data.sensors, *data.derived) if s.name in data.inputs}, {}
    for name, folder in folders.items():
        if name not in sensors:
            raise InputError(
                f"`experts` names {name}, but the sensors are {', '.join(sensors)}. "
                "Correct it, or add it to --sensors."
            )
        experts[name] = expert = manifest_of(SegmentationManifest, folder)
        fault = _misfit(expert, sensors[name], data)
        if not fault and request.model == "ssma" and expert.architecture.name != "adapnet++":
            fault = f"it is {expert.architecture.name}, and ssma is made of adapnet++"
        if fault:
            raise InputError(
                f"{folder} cannot be the expert for {name}: {fault}. "
                f"Name another, or remove {name} from `experts` to have one trained."
            )
    return experts


def warn_of_other_scales(experts: Mapping[str, SegmentationManifest], usual: Size, frame: Size) -> None:
    """`usual` is the size of the stored frames, and `frame` that at which the fusion will see them."""
    for name, expert in experts.items():
        if (own := working_size(usual, expert.size)) != frame:
            log.warning(
                "The expert for %s learnt at %s and will work at %s, which may cost accuracy. See --size.",
                *(name, size_text(own), size_text(frame)),
            )


def _misfit(expert: SegmentationManifest, sensor: Sensor, data: SegmentationData) -> str | None:
    before = expert.streams[0]
    if [one.name for one in expert.streams] != [sensor.name]:
        return f"it was trained on {' + '.join(one.name for one in expert.streams)}"
    if isinstance(before, Derived) and isinstance(sensor, Derived) and before.method != sensor.method:
        return f"it derives {sensor.name} by {before.method}, and the data set by {sensor.method}"
    if expert.pruning:
        return "it is pruned, which only a whole fusion can be"
    if odd := sorted({*expert.classes} ^ {*data.classes}):
        return f"only one of it and the data set has the class {odd[0]}"
    forms = [
        f"{one.channels}-channel {one.dtype if one.kind == 'image' else one.kind}" for one in (before, sensor)
    ]
    if forms[0] != forms[1]:
        return f"it reads {forms[0]}, and the data set has {forms[1]}"
    if as_learnt(sensor, before).span != before.span:
        spans = ["{:.4g} to {:.4g}".format(*one.span) for one in (before, sensor)]
        return f"it knows values from {spans[0]}, and the data set has {spans[1]}"
    return None
