"""How far along its ray a feature lies, by where other posed views see it.

Nearness is one over depth. In it, the miss in another view is linear: `nearness * slope - offset`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldsense.geometry.poses import Pose
from fieldsense.mapping.features import Floats, Indices

_AGREES_DOTS, _LEAST_PARALLAX_DOTS = 5, 5


class Sighting(NamedTuple):
    """Another view's (M, 2) rays to some of this view's features."""

    features: Indices
    rays: Floats
    other_from_own: Pose


def lines(own: Floats, other: Floats, other_from_own: Pose) -> tuple[Floats, Floats]:
    """The (N, 2) slopes and offsets of matched rays."""
    turn, shift = other_from_own[:3, :3], other_from_own[:3, 3]
    turned = own @ turn[:, :2].T + turn[:, 2]
    ahead = turned[:, 2:].clip(0.05)
    return (shift[:2] - other * shift[2]) / ahead, (other * turned[:, 2:] - turned[:, :2]) / ahead


def best_nearness(slopes: Floats, offsets: Floats) -> Floats:
    """That of each match alone. Nothing lies behind the camera."""
    return ((slopes * offsets).sum(axis=-1) / (np.square(slopes).sum(axis=-1) + 1e-18)).clip(0)


def misses(own: Floats, depth_m: Floats, other: Floats, other_from_own: Pose) -> Floats:
    """(N, 2) reprojection errors, as rays. Where `depth_m` is 0, at the depth that fits best."""
    slopes, offsets = lines(own, other, other_from_own)
    nearness = np.where(depth_m > 0, 1 / depth_m.clip(1e-9), best_nearness(slopes, offsets))
    # `lines` divides by the depth in the other view as it would be for a far point.
    ahead = (own @ other_from_own[2, :2] + other_from_own[2, 2]).clip(0.05)
    shrunk = np.where(depth_m > 0, 1 + nearness * other_from_own[2, 3] / ahead, 1).clip(0.05)
    return (nearness[:, None] * slopes - offsets) / shrunk[:, None]


def triangulate(rays: Floats, sightings: Sequence[Sighting], dot: float) -> Floats:
    """Depths in metres, on which most views agree. 0 where there is too little parallax to tell."""
    slopes, offsets = np.zeros((2, max(len(sightings), 1), len(rays), 2), np.float32)
    for row, (features, other, other_from_own) in enumerate(sightings):
        slopes[row, features], offsets[row, features] = np.divide(
            lines(rays[features], other, other_from_own), dot
        )
    seen, proposed = slopes.any(axis=2), best_nearness(slopes, offsets)
    weights, pulls, rests = (
        (a * b).sum(axis=2) for a, b in [(slopes, slopes), (slopes, offsets), (offsets, offsets)]
    )
    # By proposal, view and feature.
    squares = proposed[:, None] * (proposed[:, None] * weights - 2 * pulls) + rests
    votes = (1 - squares / _AGREES_DOTS**2).clip(0) * seen
    winners = (votes.sum(axis=1) * (proposed > 0)).argmax(axis=0)
    agree = votes[winners, :, np.arange(len(rays))].T > 0
    weight = (weights * agree).sum(axis=0)
    nearness = (pulls * agree).sum(axis=0) / (weight + 1e-18)
    return np.where(nearness * np.sqrt(weight) > _LEAST_PARALLAX_DOTS, 1 / nearness.clip(1e-9), 0)
