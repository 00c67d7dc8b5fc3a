"""Recordings once they have been read: their loudness over time, and their sound on request."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldsense.datasets.terrain.layout import Recording
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.formats.audio import Sound, read_blocks, read_part
from fieldsense.sensors.sound import MUTE_DB, mono
from fieldsense.streams.parallel import map_ahead

_TICK_S = 0.025


@dataclass(frozen=True, eq=False)
class Heard:
    """`sums` holds the running sums of the samples and of their squares, at the sample numbers in `marks`."""

    recording: Recording
    marks: NDArray[np.int64] = field(repr=False)
    sums: NDArray[np.float64] = field(repr=False)
    digest: str
    clipped: float
    """The share of the samples that are at full scale."""
    cached: Sound | None = field(repr=False)

    @property
    def rate(self) -> int:
        return self.recording.info.rate

    def level_db(self, start_s: ArrayLike, end_s: ArrayLike) -> NDArray[np.float64]:
        """Of each of these stretches, without reading them. Their ends move inwards by up to a tick."""
        last = (np.searchsorted(self.marks, np.multiply(end_s, self.rate) + 1) - 1).clip(1)
        first = np.minimum(np.searchsorted(self.marks, np.multiply(start_s, self.rate) - 1), last - 1)
        mean, square = (self.sums[:, last] - self.sums[:, first]) / (self.marks[last] - self.marks[first])
        return 10 * np.log10((square - mean**2).clip(10 ** (MUTE_DB / 10)))

    def sound(self, start_s: float, seconds: float) -> Sound:
        length = round(seconds * self.rate)
        start = max(min(round(start_s * self.rate), self.marks[-1] - length), 0)
        if self.cached is None:
            return mono(read_part(self.recording.path, start, length))
        return self.cached[start : start + length]


def hear(recordings: Sequence[Recording], room: float = 0, errors: list[str] | None = None) -> list[Heard]:
    """Read each to its end, and keep `room` bytes of them. `errors` is as in `TerrainData.recordings`."""

    def attempt(job: tuple[Recording, int]) -> Heard | None:
        try:
            return _heard(job[0], keep=job[1] <= room)
        except InputError as error:
            if errors is None:
                raise
            errors.append(str(error))
            return None

    needed = accumulate(4 * recording.info.length for recording in recordings)
    return list(filter(None, map_ahead(attempt, zip(recordings, needed, strict=True), cores())))


def _heard(recording: Recording, keep: bool) -> Heard:
    tick, digest = round(_TICK_S * recording.info.rate), hashlib.sha256()
    kept, marks, sums, length, clipped = [], [], [np.zeros((2, 1))], 0, 0
    for block in read_blocks(recording.path):
        try:
            sound = mono(block)
        except InputError as error:
            raise InputError(f"{recording.path}: {error}") from error
        starts, exact = np.arange(0, len(sound), tick), sound.astype(np.float64)
        sums.append(np.stack([np.add.reduceat(values, starts) for values in (exact, exact * exact)]))
        marks.append(starts + length)
        length += len(sound)
        clipped += np.count_nonzero(np.abs(block) >= 0.999) / block.shape[1]
        digest.update(sound.data)
        kept += [sound] * keep
    running, whole = np.hstack(sums).cumsum(axis=1), np.concatenate(kept) if keep else None
    return Heard(recording, np.hstack([*marks, length]), running, digest.hexdigest(), clipped / length, whole)
