"""One pass over a set of labelled frames: what is in them, and what is wrong with them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import Value
from fieldsense.datasets.duplicates import fingerprint
from fieldsense.datasets.labels import UnlistedValues
from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.probing import depth_fault, median_depth, spread
from fieldsense.datasets.samples import Frame, counted, some
from fieldsense.errors import InputError
from fieldsense.formats.masks import UNKNOWN
from fieldsense.formats.orientation import Decoded

if TYPE_CHECKING:
    from fieldsense.datasets.segmentation import SegmentationData

_BARE = 0.05
"""Up to this share of a frame may be mere cracks between shapes."""


@dataclass(frozen=True)
class Survey:
    """`pixels` (frames x classes), `ignored`, `sizes` and `fingerprints` have a row for each of `frames`.

    Those are the frames that could be read. `faults` has a sentence for each thing that is wrong, and `notes`
    for each that may be.
    """

    frames: list[Frame]
    pixels: NDArray[np.int64]
    ignored: NDArray[np.int64]
    sizes: list[tuple[int, int]]
    fingerprints: list[NDArray[np.float32]]
    depths_m: dict[str, list[float]]
    corrupt: list[Path]
    unknown_values: list[Value]
    faults: list[str]
    notes: list[str]


@dataclass
class _Look:
    """What one frame showed. `counts` stays None if it could not be read."""

    frame: Frame
    counts: NDArray[np.int64] | None = None
    size: tuple[int, int] = (0, 0)
    fingerprint: NDArray[np.float32] | None = None
    depths_m: dict[str, float | None] = field(default_factory=dict)
    only_0_and_255: bool = True
    unannotated: float = 0
    rescaled: bool = False
    corrupt: list[Path] = field(default_factory=list)
    unknown_values: list[Value] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def survey(data: SegmentationData, frames: Sequence[Frame], fingerprints: bool = False) -> Survey:
    """Look at every frame, and collect the faults instead of raising them."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        looks = list(pool.map(partial(_look, data, fingerprints), frames))
    good = [look for look in looks if look.counts is not None]
    counts = np.array([look.counts for look in good], np.int64).reshape(-1, len(data.classes) + 1)
    faults = [fault for look in looks for fault in look.faults]

    unknown = sorted({value for look in looks for value in look.unknown_values})
    if unknown:
        first, *others = (look.frame.label_path for look in looks if look.unknown_values)
        faults.append(str(UnlistedValues(first, unknown, data.description, len(others))))
    if counts[:, -1].any() and all(look.only_0_and_255 for look in looks) and _255_may_be_a_class(data):
        faults.append(
            f"{frames[0].label_path.parent} has masks of only 0 and 255, and 255 is ignored. If it is a "
            f"class, write `classes: {{{data.classes[0]}: 0, {data.classes[1]}: 255}}` in "
            f"{data.description.path}, with no `ignore`."
        )
    depths_m = {}
    for sensor in (sensor for sensor in data.sensors if sensor.kind == "depth"):
        depths_m[sensor.name] = [m for look in looks if (m := look.depths_m.get(sensor.name))]
        if good and (fault := depth_fault(sensor, depths_m[sensor.name], data.description)):
            faults.append(fault)

    return Survey(
        frames=[look.frame for look in good],
        pixels=counts[:, :-1],
        ignored=counts[:, -1],
        sizes=[look.size for look in good],
        fingerprints=[look.fingerprint for look in good if look.fingerprint is not None],
        depths_m=depths_m,
        corrupt=[path for look in looks for path in look.corrupt],
        unknown_values=unknown,
        faults=faults,
        notes=list(_notes(data, good)),
    )


def _notes(data: SegmentationData, looks: Sequence[_Look]) -> Iterator[str]:
    if not looks:
        return
    split, share = looks[0].frame.split, np.mean([look.unannotated for look in looks])
    if share > _BARE and "unannotated" not in data.description.model_fields_set:
        yield (
            f"{split}: {share:.0%} of the pixels are in no shape, and are ignored. If they are all of one "
            f"class, add `unannotated: CLASS` to {data.description.path}; if not, `unannotated: null`."
        )
    if rescaled := [look.frame.name for look in looks if look.rescaled]:
        yield (
            f"{split}: the labels of {counted(len(rescaled), 'frame')} ({some(rescaled)}) were drawn at "
            "another size, and are scaled. If those images were cropped, label them again."
        )


def _look(data: SegmentationData, fingerprints: bool, frame: Frame) -> _Look:
    look, files = _Look(frame), {}
    for key, path in {**frame.paths, LABELS: frame.label_path}.items():
        try:
            files[key] = data.layout.decode(key, path)
        except InputError as error:
            if path not in look.corrupt:  # two sensors may share a file
                look.corrupt.append(path)
                look.faults.append(str(error))
    if look.corrupt:
        return look
    mask = files.pop(LABELS)
    look.only_0_and_255 = _only_0_and_255(mask)
    try:
        sample = data.sample(frame, files, mask, data.sensors)
    except UnlistedValues as error:
        look.unknown_values = error.values
    except InputError as error:
        look.faults.append(str(error))
    else:
        look.counts = np.bincount(sample.labels.ravel(), minlength=256)[[*range(len(data.classes)), UNKNOWN]]
        look.size = sample.size
        if mask.names is not None:
            look.unannotated = float((mask.pixels == 0).mean())
            look.rescaled = sample.labels.shape[::-1] != sample.size
        look.depths_m = {
            s.name: median_depth(sample.readings[s.name]) for s in data.sensors if s.kind == "depth"
        }
        if fingerprints:
            look.fingerprint = fingerprint(sample.readings[data.sensors[0].name], data.sensors[0])
    return look


def _only_0_and_255(mask: Decoded) -> bool:
    return mask.names is None and bool(((mask.pixels == 0) | (mask.pixels == UNKNOWN)).all())


def _255_may_be_a_class(data: SegmentationData) -> bool:
    """A few frames may hold one class by chance, so the first split has the last word."""
    if UNKNOWN not in data.description.ignored or len(data.classes) < 2:
        return False
    try:
        frames = spread(data.frames(data.splits[0]), 200)
        return all(_only_0_and_255(data.layout.decode(LABELS, frame.label_path)) for frame in frames)
    except InputError:
        return True
