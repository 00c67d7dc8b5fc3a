"""What a VLocNet run starts from: a new network, a stored one, or single-task models."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.networks.base import SIZE_MULTIPLE
from fieldsense.networks.localization.semantics import KINDS
from fieldsense.networks.localization.streams import BLOCKS
from fieldsense.networks.localization.vlocnet import VLocNet
from fieldsense.networks.registry import LOCALIZATION, build_from
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.localization.lens import pinhole
from fieldsense.runtime.manifest import LocalizationManifest, Regression, SegmentationManifest
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.training.job import Request
from fieldsense.training.localization.config import RegressionConfig
from fieldsense.training.transfer import load_network

_SIZE = 128, 96
_THESIS_SIDE = 256
_PARTS = {"pose": ("encoder.", "head.", "prior.", "temporal."), "odometry": ("encoder.", "odometry.")}


def stored_model(folder: Path) -> tuple[LocalizationManifest, Regression]:
    manifest = manifest_of(LocalizationManifest, folder)
    if not manifest.regression:
        raise InputError(f"{folder} is a {manifest.architecture.name} model. Give a vlocnet or a vlocnet++.")
    return manifest, manifest.regression


def sizes(request: Request, camera: Camera) -> tuple[Size, Camera]:
    """The working size, and the view: the middle `crop` of that, or all of it in multiples of 32."""
    assert camera.size
    config, frame = request.config, camera.size
    size = working_size(frame, request.size or _SIZE)
    if config.recipe == "thesis" and not request.size:
        size = round(frame[0] * _THESIS_SIDE / min(frame)), round(frame[1] * _THESIS_SIDE / min(frame))
    if not config.crop:
        width, height = (max(math.floor(side / SIZE_MULTIPLE + 0.5), 2) * SIZE_MULTIPLE for side in size)
        return (width, height), pinhole(camera).resized((width, height))
    whole, (across, down) = pinhole(camera).resized(size), slack(size, config.crop)
    if min(across, down) < 0:
        raise InputError(
            f"The crop exceeds the working size, {size_text(size)}. Lower `crop`, or raise --size."
        )
    return size, whole.model_copy(
        update={"cx": whole.cx - across, "cy": whole.cy - down, "size": config.crop}
    )


def slack(size: Size, crop: Size) -> Size:
    return (size[0] - crop[0]) // 2, (size[1] - crop[1]) // 2


def new_network(name: str, config: RegressionConfig, classes: Sequence[str], size: Size) -> VLocNet:
    """With the streams of `single_task` models, if the config names any."""
    given, options = config.single_task, dict[str, Any]()
    if config.frozen:  # ELU would upset layers that cannot adapt
        options["elu_from"] = BLOCKS[BLOCKS.index(config.frozen) + 1]
    for task in "odometry", "pose":
        if task in given:
            own = stored_model(given[task])[0].architecture.options
            options |= {key: own[key] for key in ("encoder", "elu_from", "hidden")}
    segmenter = _segmenter(given["semantics"], classes) if "semantics" in given else None
    if segmenter:
        own = dict(segmenter[1].options)
        options = {"encoder": own.pop("encoder"), "semantic": segmenter[0], "semantic_options": own} | options
    options |= {"pretrained": config.weights or config.pretrained} | config.network
    network: VLocNet = build_from(LOCALIZATION, name, len(classes), size, **options)
    if lacking := [task for task in given if task not in network.tasks]:
        raise InputError(f"This {name} has no stream for {lacking[0]}. Remove that from `single_task`.")
    for task in "odometry", "pose":  # in this order, so that the shared blocks are the pose model's
        if task in given:
            stored = load_network(given[task])
            if task not in stored.tasks:
                raise InputError(f"{given[task]} has no stream for {task}. Give `single_task` one that has.")
            _take(network, stored, _PARTS[task], given[task])
    if segmenter and network.semantic:
        _take(network.semantic.network, segmenter[1], ("",), given["semantics"])
    return network


def _segmenter(folder: Path, classes: Sequence[str]) -> tuple[str, Any]:
    manifest = manifest_of(SegmentationManifest, folder)
    kind = manifest.architecture.name
    if kind not in KINDS or [sensor.name for sensor in manifest.streams] != ["rgb"] or manifest.pruning:
        raise InputError(
            f"{folder} cannot be a semantic stream. Give an unpruned {' or '.join(KINDS)} of rgb."
        )
    return kind, load_network(folder, classes)


def _take(network: Any, stored: Any, prefixes: Collection[str], folder: Path) -> None:
    own = network.state_dict()
    taken = {key: x for key, x in stored.state_dict().items() if key.startswith(tuple(prefixes))}
    if odd := [key for key, x in taken.items() if key not in own or own[key].shape != x.shape]:
        raise InputError(
            f"{folder} does not fit at {odd[0]}. Train both with one --model, --size and `network`."
        )
    network.load_state_dict(taken, strict=False)
