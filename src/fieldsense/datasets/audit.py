"""Everything that can be learnt about a data set before training on it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from fieldsense.datasets.description import Color, Value
from fieldsense.datasets.duplicates import duplicates
from fieldsense.datasets.layout import LABELS, SPLITS
from fieldsense.datasets.samples import Frame, counted, some
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.datasets.survey import Survey, survey
from fieldsense.errors import InputError
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.sensors.spec import Sensor
from fieldsense.streams.folders import subfolders

_RARE_FRAMES = 5


@dataclass(frozen=True)
class SplitAudit:
    """`frames` counts those with a mask and every sensor. The `class_` tuples have an entry a class."""

    frames: int
    unlabelled: tuple[str, ...]
    unpaired: dict[str, tuple[str, ...]]
    corrupt: tuple[Path, ...]
    unknown_values: tuple[Value, ...]
    sizes: dict[Size, int]
    class_pixels: tuple[int, ...]
    class_frames: tuple[int, ...]
    ignored_pixels: int
    absent_classes: tuple[str, ...]
    median_depth_m: dict[str, float]


@dataclass(frozen=True)
class Audit:
    """`errors` stop training or evaluation. `warnings` do not, but may spoil the result."""

    name: str
    synthetic: bool
    classes: tuple[str, ...]
    colors: tuple[Color, ...]
    sensors: tuple[Sensor, ...]
    splits: dict[str, SplitAudit]
    duplicates: list[tuple[Frame, Frame]]
    errors: list[str]
    warnings: list[str]
    sheet: Path | None = None


def audit(data: SegmentationData) -> tuple[Audit, dict[str, Survey]]:
    """Read every split in full. The surveys say which frames are sound, and what is in them."""
    surveys, errors = {}, []
    for split in data.splits:
        try:
            surveys[split] = survey(data, data.frames(split), fingerprints=True)
            errors += surveys[split].faults
        except InputError as error:
            errors.append(str(error))
    splits = {split: _summary(data, split, found) for split, found in surveys.items()}

    warnings = list(_layout_warnings(data))
    for split, summary in splits.items():
        warnings += data.skipped(split).notes + surveys[split].notes
        # Frames with a fault are not counted, and could hold the classes that seem to be missing.
        if len(surveys[split].frames) == summary.frames:
            warnings += _content_warnings(data, split, summary)
    if "train" in surveys and surveys["train"].frames and not surveys["train"].pixels.any():
        errors.append(f"Every pixel of train is ignored. Correct `classes` in {data.description.path}.")

    copies = []
    for pairs in _duplicates(surveys):
        copies += pairs
        warnings.append(
            f"{pairs[0][1].split} repeats {counted(len(pairs), 'frame')} of {pairs[0][0].split} "
            f"({some(f'{b.name} = {a.name}' for a, b in pairs)}), which inflates scores. Keep one of each."
        )
    result = Audit(
        name=data.description.name,
        synthetic=data.synthetic,
        classes=data.classes,
        colors=data.colors,
        sensors=(*data.sensors, *data.derived),
        splits=splits,
        duplicates=copies,
        errors=[error.replace("\n", " ") for error in dict.fromkeys(errors)],
        warnings=warnings,
    )
    return result, surveys


def _summary(data: SegmentationData, split: str, found: Survey) -> SplitAudit:
    skipped, pixels = data.skipped(split), found.pixels.sum(axis=0).tolist()
    return SplitAudit(
        frames=len(data.frames(split)),
        unlabelled=skipped.unlabelled,
        unpaired=skipped.unpaired,
        corrupt=tuple(found.corrupt),
        unknown_values=tuple(found.unknown_values),
        sizes=dict(Counter(found.sizes).most_common()),
        class_pixels=tuple(pixels),
        class_frames=tuple((found.pixels > 0).sum(axis=0).tolist()),
        ignored_pixels=int(found.ignored.sum()),
        absent_classes=tuple(name for name, count in zip(data.classes, pixels, strict=True) if not count),
        median_depth_m={name: float(np.median(m)) for name, m in found.depths_m.items() if m},
    )


def _layout_warnings(data: SegmentationData) -> Iterator[str]:
    if "train" not in data.splits:
        yield "There is no train split, so this data set serves only for evaluation."
    if source := data.description.model_labelled:
        yield f"These labels are model-labelled ({source}). Scores on them measure agreement, not truth."
    for name in subfolders(data.root):
        if name not in SPLITS and (data.root / name / LABELS).is_dir():
            yield f"The folder {name} is not read. Splits are named {', '.join(SPLITS)}."
    for sensor in data.sensors:
        if sensor.kind == "depth" and sensor.dtype == "uint8":
            yield f"{sensor.name} is 8-bit, in steps of {sensor.scale} m. Use 16-bit depth if you have it."


def _content_warnings(data: SegmentationData, split: str, summary: SplitAudit) -> Iterator[str]:
    if not summary.frames:
        yield f"{split} has no frame with a mask and every sensor."
        return
    if summary.absent_classes:
        effect = "the model cannot learn" if split == "train" else "its mIoU leaves out"
        yield f"{split} has no pixel of {some(summary.absent_classes, 10)}, which {effect}."
    if split == "train" and summary.frames > 2 * _RARE_FRAMES:
        for name, count in zip(data.classes, summary.class_frames, strict=True):
            if 0 < count < _RARE_FRAMES:
                yield f"{name} is in only {counted(count, 'frame')} of train. Label more of it."
    if len(summary.sizes) > 1:
        yield f"{split} mixes sizes of frame: {some(map(size_text, summary.sizes))}."


def _duplicates(surveys: Mapping[str, Survey]) -> Iterator[list[tuple[Frame, Frame]]]:
    for first, second in combinations(surveys.values(), 2):
        if pairs := duplicates(first.fingerprints, second.fingerprints):
            yield [(first.frames[i], second.frames[j]) for i, j in pairs]
