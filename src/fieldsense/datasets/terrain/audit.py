"""All that `check` can find in a terrain data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldsense.datasets.description import Color
from fieldsense.datasets.samples import some
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.sounds import Heard, hear
from fieldsense.datasets.terrain.stretches import STILL, Stretch, stretches, usual_clip_s
from fieldsense.errors import InputError
from fieldsense.sensors.sound import MUTE_DB
from fieldsense.streams.folders import audio_files

_CLIPPED = 0.01


@dataclass(frozen=True)
class ClassAudit:
    """`level_db` is the median of its stretches, against full scale."""

    recordings: int
    seconds: float
    level_db: float | None


@dataclass(frozen=True)
class TerrainAudit:
    """`errors` stop training or evaluation. `warnings` do not, but may spoil the result."""

    name: str
    synthetic: bool
    classes: tuple[str, ...]
    colors: tuple[Color, ...]
    rates: tuple[int, ...]
    splits: dict[str, dict[str, ClassAudit]]
    errors: list[str]
    warnings: list[str]
    sheet: Path | None = None


def audit(data: TerrainData) -> tuple[TerrainAudit, list[Stretch]]:
    """Read every split in full. The stretches are those of the first."""
    errors: list[str] = []
    present = [split for split in data.splits if split == data.splits[0] or audio_files(data.root / split)]
    heard = {split: hear(data.recordings(split, errors), errors=errors) for split in present}
    first = [one.recording for one in heard[data.splits[0]]]
    try:
        classes = data.classes(first)
    except InputError:
        if errors:  # the likelier cause
            raise InputError(errors[0]) from None
        raise
    clip_s, found = usual_clip_s(first), {split: list[Stretch]() for split in heard}
    for split, one in [(name, one) for name in heard for one in heard[name]]:
        try:
            found[split] += stretches([one], classes, clip_s)
        except InputError as error:
            errors.append(str(error))
    splits = {
        split: {name: _counted([s for s in own if s.label == i]) for i, name in enumerate(classes)}
        for split, own in found.items()
    }
    if "train" not in heard:
        errors.append(f"{data.root} has no train folder. Put recordings in train/CLASS/.")
    rates = tuple(sorted({one.rate for own in heard.values() for one in own}))
    warnings = list(_warnings(heard, splits.get("train", {}), rates))
    name, examples = data.description.name, [one for one in found[data.splits[0]] if one.label != STILL]
    errors = list(dict.fromkeys(errors))
    return TerrainAudit(
        name, data.synthetic, classes, data.colors(classes), rates, splits, errors, warnings
    ), examples


def _counted(own: Sequence[Stretch]) -> ClassAudit:
    levels = [one.heard.level_db(one.start_s, one.end_s) for one in own]
    level = float(np.median(levels)) if own else None
    return ClassAudit(len({one.heard for one in own}), sum(one.seconds for one in own), level)


def _warnings(
    heard: dict[str, list[Heard]], train: dict[str, ClassAudit], rates: Sequence[int]
) -> Iterator[str]:
    every = [(f"{split}/{one.recording.name}", one) for split in heard for one in heard[split]]
    mute = [name for name, one in every if one.level_db(0, one.recording.info.seconds) <= MUTE_DB]
    firsts = {one.digest: name for name, one in reversed(every)}
    copies = [
        f"{name} = {firsts[one.digest]}" for name, one in every if name not in (firsts[one.digest], *mute)
    ]
    for names, sentence in (
        ([name for name, own in train.items() if not own.recordings], "Not in train, and so not learnt"),
        ([name for name, own in train.items() if own.recordings == 1], "In one training recording only"),
        (copies, "The same sound twice, which flatters the scores if the splits differ"),
        (mute, "Nothing but digital silence"),
        ([name for name, one in every if one.clipped > _CLIPPED], "Over 1% of the samples are clipped"),
    ):
        if names:
            yield f"{sentence}: {some(names)}."
    if len(rates) > 1:
        yield f"Sample rates differ, from {rates[0]} Hz up. A model hears only what train's lowest holds."
