"""What `explain` found out about a pose regressor."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.explanation import Map
from fieldsense.metrics.trajectories import Floats, Poses


@dataclass(frozen=True, eq=False)
class Activations:
    """One frame as a model saw it. `maps` go from 0 to 1, by what they explain."""

    name: str
    picture: NDArray[np.uint8] = field(repr=False)
    maps: dict[str, Map] = field(repr=False)
    labels: NDArray[np.uint8] | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Insight:
    """Into one model. `embedding` has each frame's features in the penultimate layer, as (N, 3)."""

    model: str
    colors: tuple[tuple[int, int, int], ...]
    embedding: Floats = field(repr=False)
    likeness: float
    """The correlation between two frames' distance in that layer and their distance in the world."""
    frames: list[Activations]


@dataclass(frozen=True, kw_only=True, eq=False)
class PoseExplanation:
    """`truth` has the (N, 4, 4) poses of the embedded frames, in order of time."""

    dataset: str
    split: str
    synthetic: bool
    truth: Poses = field(repr=False)
    own: Insight
    against: Insight | None = None


def distances(points: Floats) -> Floats:
    """(N, N), between (N, D) points."""
    centred = points - points.mean(axis=0)
    lengths = np.square(centred).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * centred @ centred.T
    return np.sqrt(np.maximum(squares + squares.T, 0) / 2) * (1 - np.eye(len(points)))


def likeness(features: Floats, positions: Floats) -> float:
    """Pearson's correlation between the two's distances. NaN if either's are all equal."""
    pairs = np.triu_indices(len(features), 1)
    both = np.array([distances(features)[pairs], distances(positions)[pairs]])
    return float(np.corrcoef(both)[0, 1]) if both.size and np.ptp(both, axis=1).all() else math.nan
