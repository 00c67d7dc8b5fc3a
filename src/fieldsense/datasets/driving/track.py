"""The strip of ground that a wheel crossed, and what each piece of it sounded like."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.driving.hearing import Span
from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.poses import Pose
from fieldsense.streams.stamps import GAP

Floats = NDArray[np.float64]

_PIECE_M = 0.1
"""Shorter pieces would follow the jitter of the poses, also at rest."""
_JUMP_M = 0.25


class Track(NamedTuple):
    """N rungs across the strip, with no break in the poses, and the N - 1 pieces between them."""

    times_s: Floats
    rungs: Floats
    """(N, 2, 3): their left and right ends in the world."""
    metres: Floats
    """Driven since the first."""
    labels: NDArray[np.uint8]

    def ahead(self, time_s: float, reach_m: float) -> tuple[Floats, NDArray[np.uint8]]:
        """The rungs and labels of what is driven next. None, if the time is not the track's own."""
        if not self.times_s[0] <= time_s <= self.times_s[-1]:
            return self.rungs[:0], self.labels[:0]
        first = np.searchsorted(self.times_s, time_s)
        end = np.searchsorted(self.metres, np.interp(time_s, self.times_s, self.metres) + reach_m, "right")
        return self.rungs[first:end], self.labels[first : max(first, end - 1)]


def tracks(
    world_from_camera: Mapping[Decimal, Pose], rung_in_camera: Floats, spans: Sequence[Span]
) -> Iterator[Track]:
    """One for each unbroken run of poses, which are in order. `rung_in_camera` is (2, 4), homogeneous."""
    times = np.array(list(world_from_camera), float)
    rungs = np.einsum("nij,kj->nki", np.array(list(world_from_camera.values()))[:, :3], rung_in_camera)
    centres = rungs.mean(axis=1)
    for run in np.split(np.arange(len(times)), _breaks(times, centres)):
        kept = [run[0]]
        for index in run[1:]:
            if np.linalg.norm(centres[index] - centres[kept[-1]]) >= _PIECE_M:
                kept.append(index)
        lengths = np.linalg.norm(np.diff(centres[kept], axis=0), axis=1)
        starts, ends = times[kept[:-1]], times[kept[1:]]
        labels = np.full(len(lengths), UNKNOWN, np.uint8)
        for span in spans:
            labels[np.searchsorted(starts, span.start_s) : np.searchsorted(ends, span.end_s, "right")] = (
                span.position
            )
        yield Track(times[kept], rungs[kept], np.append(0, lengths.cumsum()), labels)


def _breaks(times_s: Floats, centres: Floats) -> NDArray[np.intp]:
    """The poses that follow a gap in time, or a jump such as relocalising makes."""
    if len(times_s) < 2:
        return np.zeros(0, np.intp)
    steps, moves = np.diff(times_s), np.linalg.norm(np.diff(centres, axis=0), axis=1)
    beside = np.pad(moves, 1)
    jumps = moves > _JUMP_M + GAP * np.maximum(beside[:-2], beside[2:])
    return np.flatnonzero((steps > GAP * np.quantile(steps, 0.5, method="lower")) | jumps) + 1
