"""Stretches of one terrain, the pauses within them, and which of them validate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldsense.datasets.samples import some
from fieldsense.datasets.terrain.layout import Recording, TerrainData, key
from fieldsense.datasets.terrain.sounds import Heard, hear
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.sensors.sound import MUTE_DB, SILENCE, check_length

log = logging.getLogger(__name__)

STILL = -1
"""In place of a class: the robot stands still."""
_STEP_S = 0.1
_ALWAYS_PAUSE_DB, _MAYBE_PAUSE_DB, _NEAR_FLOOR_DB = 30, 15, 6
_INAUDIBLE_DB = -140
_GAIN_ROOM_DB = 26
_VAL_SHARE, _MOST_VAL_S = 0.08, 120


@dataclass(frozen=True, eq=False)
class Stretch:
    """Of the class at position `label`, but for its pauses, which are the clips under `pause_db`."""

    heard: Heard
    start_s: float
    end_s: float
    label: int
    pause_db: float = _INAUDIBLE_DB

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s

    @property
    def name(self) -> str:
        return f"{self.heard.recording.name} {self.start_s:.2f}-{self.end_s:.2f}"

    def clips(self, clip_s: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The starts and the levels of closely spaced clips."""
        starts = np.arange(self.start_s, self.end_s - clip_s + 1e-6, _STEP_S)
        return starts, self.heard.level_db(starts, starts + clip_s)

    def moves(self, clip_s: float) -> bool:
        """Whether any clip of it is of a terrain."""
        return self.label != STILL and bool((self.clips(clip_s)[1] >= self.pause_db).any())

    def labels(self, starts: ArrayLike, clip_s: float) -> NDArray[np.int64]:
        return np.where(
            self.heard.level_db(starts, np.add(starts, clip_s)) < self.pause_db, STILL, self.label
        )


def read_split(
    data: TerrainData, split: str, classes: Sequence[str], clip_s: float, room: float = 2**29
) -> list[Stretch]:
    """`room` is how many bytes of its sound stay in memory."""
    found = stretches(hear(data.recordings(split), room), classes, clip_s)
    if not any(one.moves(clip_s) for one in found):
        raise InputError(
            f"{data.root / split} has no {clip_s:g} s of a terrain that is not silent. Record more."
        )
    return found


def stretches(heard: Sequence[Heard], classes: Sequence[str], clip_s: float) -> list[Stretch]:
    """Those that hold a clip. A recording too short for one is refused, and so is a label of no class."""
    positions, found = {key(name): i for i, name in enumerate(classes)} | {SILENCE: STILL}, []
    for one in heard:
        check_length(str(one.recording.path), one.recording.info.seconds, clip_s)
        for start_s, end_s, label in one.recording.spans:
            if key(label) not in positions:
                raise InputError(
                    f"{one.recording.track or one.recording.path.parent}: {label} is not among the classes. "
                    f"{suggestion(label, classes)} Or list it under `exclude` in dataset.yaml."
                )
            found.append(Stretch(one, start_s, end_s, positions[key(label)]))
    kept = [one for one in found if one.seconds >= clip_s - 1e-6]
    if len(kept) < len(found):
        short = next(one.name for one in found if one not in kept)
        log.warning(
            "Left out %d labels shorter than %g s, such as %s.", len(found) - len(kept), clip_s, short
        )
    return _with_pauses(kept, clip_s)


def _with_pauses(found: Sequence[Stretch], clip_s: float) -> list[Stretch]:
    """A pause is far quieter than its stretch and its class; or much quieter, and near the noise floor."""
    levels = np.concatenate([[], *(one.clips(clip_s)[1] for one in found)])
    if not (levels > _INAUDIBLE_DB).any():
        return list(found)
    floor = np.percentile(levels[levels > _INAUDIBLE_DB], 1)
    own = np.array([one.heard.level_db(one.start_s, one.end_s) for one in found])
    labels = np.array([one.label for one in found])
    for label in set(labels):
        own[labels == label] = np.minimum(own[labels == label], np.median(own[labels == label]))
    limits = np.clip(floor + _NEAR_FLOOR_DB, own - _ALWAYS_PAUSE_DB, own - _MAYBE_PAUSE_DB).clip(
        _INAUDIBLE_DB
    )
    return [replace(one, pause_db=float(limit)) for one, limit in zip(found, limits, strict=True)]


def silence_levels(train: Sequence[Stretch], clip_s: float) -> tuple[float, float]:
    """The level under which a clip may be the noise floor, and that under which it can be no terrain.

    The second leaves room for a microphone with a tenth of the gain.
    """
    moving, still = [], [np.array([])]
    for one in train:
        starts, levels = one.clips(clip_s)
        paused = one.labels(starts, clip_s) == STILL
        moving.append(levels[~paused])
        still.append(levels[paused & (levels > _INAUDIBLE_DB)])
    quietest, pauses = float(np.percentile(np.concatenate(moving), 1)), np.concatenate(still)
    floor = float(np.median(pauses)) + _NEAR_FLOOR_DB if len(pauses) else MUTE_DB
    return max(quietest, floor), quietest - _GAIN_ROOM_DB


def set_aside(
    found: Sequence[Stretch], classes: Sequence[str], clip_s: float
) -> tuple[list[Stretch], list[Stretch]]:
    """For training and for validation, by recording. A class gives its last ones, and keeps half."""
    seconds: dict[Heard, NDArray[np.float64]] = {}
    for one in found:
        if one.moves(clip_s):
            seconds.setdefault(one.heard, np.zeros(len(classes)))[one.label] += one.seconds
    total = np.sum(list(seconds.values()), axis=0)
    wanted, taken, aside = np.minimum(_VAL_SHARE * total, _MOST_VAL_S), np.zeros_like(total), set()
    for most in 0.25, 0.51:  # a long recording goes only if no short one will do
        for heard, own in reversed(seconds.items()):
            needed = (own > 0) & ((taken < wanted) if most < 0.5 else (taken == 0))
            if heard not in aside and needed.any() and (taken + own <= most * total).all():
                aside.add(heard)
                taken += own
    cuts = {
        one: one.end_s - max(2 * _VAL_SHARE * one.seconds, clip_s)
        for one in found
        if one.label != STILL and not taken[one.label] and one.seconds >= 4 * clip_s
    }
    if cuts:
        log.warning(
            "No recording of %s can be spared, so the ends of labels validate, and that score will flatter. "
            "Record every terrain twice or more.",
            some(dict.fromkeys(classes[one.label] for one in cuts)),
        )
    val = [one for one in found if one.heard in aside] + [
        replace(one, start_s=cut) for one, cut in cuts.items()
    ]
    if not any(one.moves(clip_s) for one in val):
        raise InputError("There is too little sound to set any aside. Record more, or add a val split.")
    return [replace(one, end_s=cuts.get(one, one.end_s)) for one in found if one.heard not in aside], val


def usual_clip_s(recordings: Sequence[Recording]) -> float:
    """A second, or less if many labels are shorter than that."""
    lengths = [span.end_s - span.start_s for recording in recordings for span in recording.spans]
    return next((clip_s for clip_s in (1, 0.75, 0.5) if clip_s <= np.percentile(lengths, 10) + 1e-6), 0.25)
