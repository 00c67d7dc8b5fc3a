"""What a motion run starts from: a new network, a stored one, or one around a segmentation model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fieldsense.datasets.motion.layout import MotionData
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.networks.motion.base import MotionNetwork
from fieldsense.networks.registry import MOTION, build_from
from fieldsense.runtime.folder import FLOW_MODEL
from fieldsense.runtime.manifest import Architecture, Manifest, MotionManifest, SegmentationManifest
from fieldsense.scoring.motion_survey import Survey
from fieldsense.sensors.motion.pairing import FlowSource
from fieldsense.sensors.scale import default_size, working_size
from fieldsense.training.job import Request
from fieldsense.training.motion.config import MotionConfig
from fieldsense.training.segmentation.config import THESIS_SIZE
from fieldsense.training.transfer import load_network

log = logging.getLogger(__name__)

_NECK = 4
"""Not the network's own default, since a stored model that records no neck has none."""
_AROUND = {"fast": "fast", "fast-large": "fast", "adapnet": "smsnet", "adapnet++": "smsnet++"}


def inherited(request: Request, start: Manifest | None) -> MotionConfig:
    """The config. Flow, and what can move, are by default as in a motion model that is fine-tuned."""
    config: MotionConfig = request.config
    if isinstance(start, MotionManifest) and request.start:
        flow = {"onnx": request.start / FLOW_MODEL, "stored": "stored"}.get(start.flow, "dis")
        own = start.model_dump(include={"flow_pixels", "suppress", "movable"}) | {"flow": flow}
        config = config.model_copy(update={key: own[key] for key in own.keys() - config.model_fields_set})
    if isinstance(config.flow, Path) and not config.flow.is_file():
        raise InputError(f"flow is dis, stored or an ONNX file, and there is no file {config.flow}.")
    return config


def starting(
    request: Request, start: Manifest | None, data: MotionData, found: Survey
) -> tuple[MotionNetwork, MotionManifest]:
    config: MotionConfig = request.config
    flow: FlowSource = "onnx" if isinstance(config.flow, Path) else config.flow
    if any("residual" in shot.paths for shot in found.shots):
        if flow == "onnx":
            raise InputError(f"{data.root} has no previous frames for a flow model. Remove `flow`.")
        flow = "suppressed"
    source = data if found.classes.any() else start
    name, network = _network(request, start, source.classes if source else (), has_past=flow != "suppressed")
    classes, colors = (source.classes, source.colors) if source and network.semantic else ((), ())
    if unknown := [name for name in config.movable if name not in classes]:
        raise InputError(f"movable: the model has no class {unknown[0]}. {suggestion(unknown[0], classes)}")
    size = THESIS_SIZE if config.recipe == "thesis" else default_size(found.size)
    if isinstance(start, MotionManifest | SegmentationManifest):
        size = working_size(found.size, start.size)
    camera = data.description.camera
    return network, MotionManifest(
        architecture=Architecture(name=name, options=network.options),
        classes=classes,
        colors=colors,
        synthetic=data.synthetic,
        size=request.size or size,
        camera=camera and camera.resized(camera.size or found.size),
        depth=data.depth_sensor([found.shots]),
        flow=flow,
        flow_pixels=config.flow_pixels,
        suppress=config.suppress,
        exact=bool(camera) and any({"depth", "right"} & {*shot.paths} for shot in found.shots),
        movable=config.movable,
        memories=network.memories,
        pictures_past=network.pictures_past,
    )


def _network(
    request: Request, start: Manifest | None, classes: Sequence[str], has_past: bool
) -> tuple[str, Any]:
    config, stored = request.config, start.architecture.name if start else "fast"
    name = request.model or (
        _AROUND.get(stored, stored) if isinstance(start, SegmentationManifest) else stored
    )
    options = config.network | ({} if has_past or name == "fast" else {"warp": ()})
    if start is None or request.start is None:
        usual = {
            "pretrained": config.weights or config.pretrained,
            **({"neck": _NECK} if name == "fast" else {}),
        }
        return name, build_from(MOTION, name, len(classes), **usual | options)
    if isinstance(start, SegmentationManifest):
        return name, _around(request.start, start, name, classes, options)
    if not isinstance(start, MotionManifest):
        raise InputError(f"{request.start} is a {start.task} model. Give one for motion or segmentation.")
    if name != stored:
        raise InputError(f"{request.start} is a {stored} model. Remove --model, or --from.")
    if classes and not start.classes:
        log.warning("%s has no classes, so the labels are not used.", request.start)
    return name, load_network(request.start, classes if start.classes else None, **config.network)


def _around(
    folder: Path, start: SegmentationManifest, name: str, classes: Sequence[str], given: dict[str, Any]
) -> Any:
    """The segmentation model's colour stream and its decoder become the semantic stream."""
    kind, sensors = start.architecture.name, [sensor.name for sensor in start.streams]
    if kind not in _AROUND or "rgb" not in sensors or start.pruning:
        raise InputError(
            f"{folder} cannot be a semantic stream. Give an unpruned {', '.join(_AROUND)} of rgb."
        )
    if name != _AROUND[kind]:
        raise InputError(f"{folder} is {kind}, which suits --model {_AROUND[kind]}. Remove --model.")
    trained, place = load_network(folder, classes), sensors.index("rgb")
    own = dict(trained.options)
    if name == "fast":
        options = {"encoder": own["side_encoder" if place else "encoder"], "semantic_widths": own["widths"]}
    else:
        options = {"encoder": own.pop("encoder"), "semantic": kind, "semantic_options": own}
    if fixed := [key for key in options if given.get(key, options[key]) != options[key]]:
        raise InputError(f"{folder} settles the network's `{fixed[0]}`. Remove that from the config file.")
    network = build_from(MOTION, name, len(classes), **given | options)
    if name == "fast":
        network.semantic.streams[0], network.semantic.solo[0] = trained.streams[place], trained.solo[place]
    else:
        network.semantic = trained
    return network
