"""One pass over a motion split: what is in it, and what is wrong with it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.motion.layout import MotionData
from fieldsense.datasets.probing import depth_fault, median_depth, spread
from fieldsense.datasets.rig import blaming
from fieldsense.datasets.samples import some
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.formats.flow import read_flow, read_flow_picture
from fieldsense.formats.images import read_image
from fieldsense.formats.masks import UNKNOWN
from fieldsense.runtime.observer import Observer
from fieldsense.sensors.motion.cues import MISMATCH, Geometry, cues
from fieldsense.sensors.motion.flow import grey
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.sensors.spec import RGB, Sensor
from fieldsense.sensors.stereo import swapped
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

log = logging.getLogger(__name__)

_TRIED = 6


@dataclass(frozen=True)
class Survey:
    """`shots` are the sound ones with a mask. `motion` and `classes` count pixels. `size` is the usual."""

    shots: list[Shot]
    motion: NDArray[np.int64]
    classes: NDArray[np.int64]
    size: Size
    errors: list[str]
    warnings: list[str]


class _Look(NamedTuple):
    size: Size
    depth_m: float | None
    counts: NDArray[np.int64]
    """Of each value in the motion mask and in the labels."""


def survey(
    data: MotionData, split: str, runs: Sequence[Sequence[Shot]], with_flow: bool, strict: bool = True
) -> Survey:
    """Decode every file. If `strict`, a fault raises an InputError and warnings are logged."""
    sensor, every = data.depth_sensor(runs), [shot for run in runs for shot in run]
    looks = dict(zip(every, map_ahead(partial(_look, data, sensor, with_flow), every, cores()), strict=True))
    sound = {shot: look for shot, look in looks.items() if isinstance(look, _Look) and "motion" in shot.paths}
    by_sequence: dict[str, NDArray[np.int64]] = {}
    for shot, look in sound.items():
        by_sequence[shot.sequence] = by_sequence.get(shot.sequence, 0) + look.counts
    counts = sum(by_sequence.values(), np.zeros((2, 256), np.int64))
    faults: list[str | None] = [look for look in looks.values() if isinstance(look, str)]
    if sound:
        depths_m = [look.depth_m for look in looks.values() if isinstance(look, _Look) and look.depth_m]
        faults += (
            depth_fault(sensor, depths_m, data.description) if sensor else None,
            data.motion_fault(split, counts[0]),
        )
        faults.append(_swapped_eyes([shot for shot in sound if "right" in shot.paths]))
    doubtful = [name for name, own in by_sequence.items() if own[0, UNKNOWN] and not own[0, 1]]
    warnings = [
        f"{split}: {sentence}: {some(names)}."
        for sentence, names in (
            ("skipped, with no mask in motion/", data.unlabelled(split, runs)),
            ("masks hold only 0 and 255, and 255 is taken as unknown", doubtful),
        )
        if names
    ]
    errors = list(filter(None, faults))
    if strict and errors:
        raise InputError(errors[0] + f" `fieldsense check` lists {len(errors) - 1} more." * (len(errors) > 1))
    for warning in warnings * strict:
        log.warning(warning)
    size = mode([look.size for look in sound.values()] or [(0, 0)])
    return Survey(list(sound), counts[0, :2], counts[1, : len(data.classes)], size, errors, warnings)


def _look(data: MotionData, depth: Sensor | None, with_flow: bool, shot: Shot) -> _Look | str:
    """Or what is wrong with it."""
    paths, counts = shot.paths, np.zeros((2, 256), np.int64)
    readers = dict.fromkeys(["rgb", "depth", "right"], read_image) | {"residual": read_flow_picture}
    readers |= {"flow": read_flow} if with_flow else {}
    try:
        pixels = {kind: read(paths[kind]) for kind, read in readers.items() if kind in paths}
        with blaming(paths["rgb"]):
            size = size_of(RGB.reading(pixels["rgb"]))
            metres = depth.reading(pixels["depth"], depth.scale) if depth and "depth" in pixels else None
        for row, mask in zip(counts, data.masks(shot) if "motion" in paths else (), strict=False):
            row += 0 if mask is None else np.bincount(mask.ravel(), minlength=256)
    except InputError as error:
        return str(error)
    return _Look(size, None if metres is None else median_depth(metres), counts)


def _swapped_eyes(shots: Sequence[Shot]) -> str | None:
    tried = spread(shots, _TRIED)
    if 2 * sum(swapped(*(read_image(shot.paths[eye]) for eye in ("rgb", "right"))) for shot in tried) > len(
        tried
    ):
        return (
            f"{tried[0].paths['right'].parent} matches rgb/ only as the left eye. Exchange the two folders."
        )
    return None


def sample_pairs(runs: Sequence[Sequence[Shot]], count: int) -> list[tuple[Shot, Shot]]:
    """Previous and current, from all over."""
    return spread([pair for run in runs for pair in pairwise(run)], count)


def check_flow(observer: Observer, runs: Sequence[Sequence[Shot]]) -> None:
    """Refuse flow that fits the frames better when it is reversed."""
    mismatches = np.zeros(2)
    for shots in sample_pairs(runs, _TRIED * (observer.pairer.source in ("stored", "onnx"))):
        before, now = (observer.read(shot).observation for shot in shots)
        if (
            before.rgb.shape == now.rgb.shape
            and (flow := observer.pairer.with_flow(now, before).flow) is not None
        ):
            both = (
                cues(grey(now.rgb), grey(before.rgb), way, Geometry(), suppress=False)[0]
                for way in (flow, -flow)
            )
            mismatches += [found[..., MISMATCH].mean() for found in both]
    if mismatches[1] < 0.9 * mismatches[0]:
        raise InputError(
            "The flow fits the frames better when it is reversed. It must lead from each frame to the "
            "previous one, and a file must have the later frame's name."
        )
