"""One pass over a motion split: what is in it, and what is wrong with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.motion.layout import MotionData
from fieldsense.datasets.probing import depth_fault, median_depth, spread
from fieldsense.datasets.rig import blaming
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.formats.flow import read_flow, read_flow_picture
from fieldsense.formats.images import read_image
from fieldsense.runtime.observer import RGB, Observer
from fieldsense.sensors.motion.cues import MISMATCH, Geometry, cues
from fieldsense.sensors.motion.flow import grey
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

_TRIED = 6


@dataclass(frozen=True)
class Survey:
    """`shots` are the sound ones with a mask. `motion` and `classes` count pixels. `size` is the usual."""

    shots: list[Shot]
    motion: NDArray[np.int64]
    classes: NDArray[np.int64]
    size: Size


def survey(
    data: MotionData, split: str, runs: Sequence[Sequence[Shot]], errors: list[str] | None = None
) -> Survey:
    """Decode every file. A fault raises an InputError, unless there are `errors` to add it to."""
    sensor, depths_m = data.depth_sensor(runs), list[float | None]()

    def look(shot: Shot) -> tuple[Size, NDArray[np.int64] | None] | str:
        try:
            pixels = {
                kind: read_image(shot.paths[kind]) for kind in ("rgb", "depth", "right") if kind in shot.paths
            }
            with blaming(shot.paths["rgb"]):
                RGB.reading(pixels["rgb"])
                depths_m.append(
                    median_depth(sensor.reading(pixels["depth"], sensor.scale))
                    if sensor and "depth" in pixels
                    else None
                )
            for kind, read in ("flow", read_flow), ("residual", read_flow_picture):
                if kind in shot.paths:
                    read(shot.paths[kind])
            masks = data.masks(shot) if "motion" in shot.paths else ()
        except InputError as error:
            return str(error)
        counts = [
            np.bincount(mask.ravel() if mask is not None else np.zeros(0, int), minlength=256)
            for mask in masks
        ]
        return size_of(pixels["rgb"]), np.array(counts) if masks else None

    every = [shot for run in runs for shot in run]
    shots, faults, sizes, counts = [], [], Counter[Size](), np.zeros((2, 256), np.int64)
    for shot, seen in zip(every, map_ahead(look, every, cores()), strict=True):
        if isinstance(seen, str):
            faults.append(seen)
        elif seen[1] is not None:
            shots.append(shot)
            sizes[seen[0]] += 1
            counts += seen[1]
    if shots and sensor and (fault := depth_fault(sensor, list(filter(None, depths_m)), data.description)):
        faults.append(fault)
    if shots and (fault := data.motion_fault(split, counts[0])):
        faults.append(fault)
    if errors is None and faults:
        raise InputError(faults[0] + f" `fieldsense check` lists {len(faults) - 1} more." * (len(faults) > 1))
    if errors is not None:
        errors += faults
    return Survey(
        shots,
        counts[0, :2],
        counts[1, : len(data.classes)],
        max(sizes, key=sizes.__getitem__, default=(0, 0)),
    )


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
