"""Finding one frame in the map: near a guess, or anywhere."""

from typing import NamedTuple

import numpy as np

from fieldsense.mapping.atlas import Atlas, least, separation
from fieldsense.mapping.features import Floats, Indices, match
from fieldsense.mapping.solving import Fix, Sightings, solve

_NEAR, _ALIKE, _ROUNDS = 12, 8, 3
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

    def anywhere(self, look: Floats) -> Fix | None:
        """None too if two places fit about equally well, as twin corridors do."""
        left, places = least(self.atlas.unlikeness(look), _ROUNDS * _ALIKE), list[Fix]()
        for _ in range(_ROUNDS):
            if not (first := self.among(left[:_ALIKE])):
                break
            # Views that look alike give a first pose, and those that lie nearest to it a better one.
            if all(_apart(first, place) for place in places):
                fix = self.near(first) or first
                places += [fix] * all(_apart(fix, place) for place in places)
            left = left[~np.isin(left, self.atlas.view_of(first.agreeing.points))]
        most = max((fix.support for fix in places), default=0)
        best = [fix for fix in places if fix.support >= _RIVAL * most]
        return best[0] if len(best) == 1 else None

    def among(self, views: Indices) -> Fix | None:
        if not len(views):
            return None
        seen = [self._matches(view) for view in sorted(views.tolist())]
        return solve(
            self.atlas, self.rays, Sightings(*map(np.concatenate, zip(*seen, strict=True))), self.dot
        )

    def _matches(self, view: int) -> Sightings:
        if view not in self.matched:
            own, other = match(self.descriptors, self.atlas.described(view))
            self.matched[view] = Sightings(own, other + self.atlas.span(view).start)
        return self.matched[view]


def _apart(a: Fix, b: Fix) -> bool:
    return bool(separation(a.world_from_camera, b.world_from_camera, b.reach_m) > _ELSEWHERE)
