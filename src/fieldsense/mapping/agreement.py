"""Whether a map's poses agree with its images: from one view to the next, and where a place is seen again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.variants import cores
from fieldsense.geometry.poses import inverse
from fieldsense.mapping.atlas import Atlas, least
from fieldsense.mapping.features import Floats, unit
from fieldsense.mapping.finding import Search
from fieldsense.streams.parallel import map_ahead

_LATER = 20
"""A view this many after another, or of another run, is a second visit."""
_MUCH = 0.3
_BITS, _TRIED, _SURE = 10, 2, 30


@dataclass(frozen=True)
class Agreement:
    """(P, 2) views whose images alone show how they lie to each other, and their poses' error, in dots."""

    pairs: NDArray[np.intp]
    errors: Floats
    runs: NDArray[np.intp]
    """The number of each view's unbroken run."""

    @classmethod
    def of(cls, atlas: Atlas, runs: NDArray[np.intp], dot: float) -> Self:
        places = np.arange(len(atlas.poses))
        words = np.array([_words(atlas.described(view)) for view in places.tolist()])
        words = unit(words - words.mean(axis=0))

        def compared(view: int) -> list[tuple[int, int, float]]:
            unlike, elsewhere = -(words @ words[view]), runs != runs[view]
            later = np.flatnonzero(~elsewhere & (np.abs(places - view) >= _LATER))
            kinds = (later, 1), (np.flatnonzero(elsewhere), _TRIED)
            alike = [at for others, count in kinds for at in others[least(unlike[others], count)].tolist()]
            errors = {other: _error(atlas, view, other, dot) for other in [view - 1] * (view > 0) + alike}
            return [(view, other, error) for other, error in errors.items() if error is not None]

        rows = np.reshape(
            [row for own in map_ahead(compared, places.tolist(), cores()) for row in own], (-1, 3)
        )
        return cls(rows[:, :2].astype(int), rows[:, 2], runs)

    @property
    def revisits(self) -> NDArray[np.bool_]:
        return (np.ptp(self.pairs, axis=1) >= _LATER) | (np.ptp(self.runs[self.pairs], axis=1) > 0)

    def meetings(self) -> list[NDArray[np.intp]]:
        """For each two runs that see much of the same, the places of their pairs."""
        runs, found = np.sort(self.runs[self.pairs], axis=1), []
        for both in np.unique(runs[runs[:, 0] != runs[:, 1]], axis=0):
            own = np.flatnonzero((runs == both).all(axis=1))
            shares = (np.isin(np.flatnonzero(self.runs == run), self.pairs[own]).mean() for run in both)
            found += [own] * bool(max(shares) >= _MUCH)
        return found

    def strays(self, limit: float) -> list[int]:
        """The views that two or more others contradict, and none bears out."""
        views, times = np.unique(self.pairs[self.errors > limit], return_counts=True)
        return np.setdiff1d(views[times > 1], self.pairs[self.errors <= limit]).tolist()

    def without(self, views: list[int]) -> Self:
        kept = ~np.isin(self.pairs, views).any(axis=1)
        return type(self)(self.pairs[kept], self.errors[kept], self.runs)


def _words(descriptors: Floats) -> Floats:
    """A bag of words that needs no network. The first axis is only what all descriptors share."""
    words = (descriptors[:, 1 : 1 + _BITS] > 0) @ 2 ** np.arange(_BITS)
    return unit(np.sqrt(np.bincount(words, minlength=2**_BITS), dtype=np.float32))


def _error(atlas: Atlas, view: int, other: int, dot: float) -> float | None:
    own = atlas.points[atlas.span(view)]
    rays = own[:, :2] / own[:, 2:]
    fix = Search(atlas, rays, atlas.described(view), dot, {}).among(np.array([other]))
    if not fix or fix.support < _SURE:
        return None
    from_world = inverse(atlas.poses[view])
    points = atlas.in_world(fix.agreeing.points) @ from_world[:3, :3].T + from_world[:3, 3]
    missed = points[:, :2] / points[:, 2:].clip(1e-3 * fix.reach_m) - rays[fix.agreeing.features]
    return float(np.median(np.linalg.norm(missed, axis=1)) / dot)
