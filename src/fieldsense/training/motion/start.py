"""The network that a motion run starts from: a new one, a stored one, or one around a segmentation model."""

from collections.abc import Sequence
from typing import Any

from fieldsense.errors import InputError
from fieldsense.networks.motion.base import MotionNetwork
from fieldsense.networks.registry import MOTION, build_from
from fieldsense.runtime.manifest import Architecture, Manifest, MotionManifest, SegmentationManifest
from fieldsense.training.job import Request
from fieldsense.training.transfer import load_network

_AROUND = {"fast": "fast", "fast-large": "fast", "adapnet": "smsnet", "adapnet++": "smsnet++"}


def starting_network(
    request: Request, start: Manifest | None, classes: Sequence[str]
) -> tuple[MotionNetwork, Architecture]:
    config, name = request.config, request.model or "fast"
    if start is None or request.start is None:
        options = {"pretrained": config.weights or config.pretrained} | config.network
        network = build_from(MOTION, name, len(classes), **options)
    elif isinstance(start, MotionManifest):
        name = start.architecture.name
        if request.model not in (None, name):
            raise InputError(f"{request.start} is a {name} model. Remove --model, or --from.")
        if classes and not start.classes:
            raise InputError(f"{request.start} has no classes, and this data set has. Remove --from.")
        network = load_network(request.start, classes, **config.network)
    elif isinstance(start, SegmentationManifest):
        name, network = _around(request, start, classes)
    else:
        raise InputError(f"{request.start} is a {start.task} model. Give one for motion or segmentation.")
    return network, Architecture(name=name, options=network.options)


def _around(request: Request, start: SegmentationManifest, classes: Sequence[str]) -> tuple[str, Any]:
    """The segmentation model's colour stream and its decoder become the semantic stream."""
    kind, sensors = start.architecture.name, [sensor.name for sensor in start.streams]
    if kind not in _AROUND or "rgb" not in sensors or start.pruning or not request.start:
        raise InputError(
            f"{request.start} cannot be a semantic stream. Give an unpruned {', '.join(_AROUND)} of rgb."
        )
    name, place = request.model or _AROUND[kind], sensors.index("rgb")
    if (name == "fast") != (_AROUND[kind] == "fast"):
        raise InputError(f"{request.start} is {kind}, which suits --model {_AROUND[kind]}. Remove --model.")
    trained = load_network(request.start, classes)
    own = dict(trained.options)
    if name == "fast":
        options = {"encoder": own["side_encoder" if place else "encoder"], "semantic_widths": own["widths"]}
    else:
        options = {"encoder": own.pop("encoder"), "semantic": kind, "semantic_options": own}
    network = build_from(MOTION, name, len(classes), **request.config.network | options)
    if name == "fast":
        network.semantic.streams[0], network.semantic.solo[0] = trained.streams[place], trained.solo[place]
    else:
        network.semantic = trained
    return name, network
