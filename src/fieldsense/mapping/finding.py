"""Finding one frame in the map: near a guess, or anywhere."""

from typing import NamedTuple

import numpy as np

from fieldsense.mapping.atlas import Atlas, least, separation
from fieldsense.mapping.features import Floats, Indices, match
from fieldsense.mapping.solving import Fix, Sightings, solve

_NEAR, _ALIKE = 10, 10
_ELSEWHERE, _RIVAL = 0.3, 0.75
"""A frame is ambiguous if a pose this far from the best has this share of its support."""


class Search(NamedTuple):
    """A frame's features: their rays and reduced descriptors. `matched` keeps each view's matches."""

    atlas: Atlas
    rays: Floats
    descriptors: Floats
    dot: float
    matched: dict[int, Sightings]

    def near(self, guess: Fix) -> Fix | None:
        return self.among(self.atlas.near(guess.world_from_camera, guess.reach_m, _NEAR))

    def anywhere(self, unlikeness: Floats) -> Fix | None:
        """None too if two places fit about equally well, as twin corridors do."""
        alike = least(unlikeness, _ALIKE)
        if not (fix := self._settled(alike)):
            return None
        others = np.setdiff1d(alike, self.atlas.view_of(fix.agreeing.points))
        rival = self._settled(others, fix)
        if not rival or min(rival.support, fix.support) < _RIVAL * max(rival.support, fix.support):
            return rival if rival and rival.support > fix.support else fix
        return None

    def among(self, views: Indices) -> Fix | None:
        if not len(views):
            return None
        seen = [self._matches(view) for view in sorted(views.tolist())]
        return solve(
            self.atlas, self.rays, Sightings(*map(np.concatenate, zip(*seen, strict=True))), self.dot
        )

    def _settled(self, views: Indices, away_from: Fix | None = None) -> Fix | None:
        """Views that look alike give a first pose, and those that lie nearest to it a better one."""
        first = self.among(views)
        if not first or (away_from and not _apart(first, away_from)):
            return None
        fix = self.near(first) or first
        return None if away_from and not _apart(fix, away_from) else fix

    def _matches(self, view: int) -> Sightings:
        if view not in self.matched:
            own, other = match(self.descriptors, self.atlas.described(view))
            self.matched[view] = Sightings(own, other + self.atlas.span(view).start)
        return self.matched[view]


def _apart(a: Fix, b: Fix) -> bool:
    return bool(separation(a.world_from_camera, b.world_from_camera, b.reach_m) > _ELSEWHERE)
