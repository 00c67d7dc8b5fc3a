"""Errors of an estimated trajectory. Each is (N, 4, 4), frame by frame, with NaN where it has no pose."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.poses import inverse

Poses = NDArray[np.float64]
Floats = NDArray[np.float64]

KITTI_M = tuple(range(100, 801, 100))
_KITTI_STRIDE = 10


class Drift(NamedTuple):
    """Means over all segments, or NaN if there is none. `lengths_m` are those that had any."""

    percent: float
    deg_per_m: float
    lengths_m: tuple[float, ...]


def known(poses: Poses) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(poses).all(axis=(-2, -1)))


def pose_errors(truth: Poses, estimate: Poses) -> tuple[Floats, Floats]:
    """The metres between positions, and the degrees of the least turn between orientations."""
    turn = truth[..., :3, :3].swapaxes(-1, -2) @ estimate[..., :3, :3]
    # From the cosine alone, small angles would lose half of their digits.
    sine = np.linalg.norm(turn - turn.swapaxes(-1, -2), axis=(-2, -1)) / math.sqrt(8)
    cosine = (np.trace(turn, axis1=-2, axis2=-1) - 1) / 2
    metres = np.linalg.norm(truth[..., :3, 3] - estimate[..., :3, 3], axis=-1)
    return metres, np.degrees(np.arctan2(sine, cosine))


def aligned(truth: Poses, estimate: Poses, scale: bool = False) -> Poses:
    """The estimate, moved as a whole so that its positions fit best (Umeyama). `scale` resizes it too."""
    both = known(truth) & known(estimate)
    if not both.any():
        return estimate.copy()
    target, source = truth[both, :3, 3], estimate[both, :3, 3]
    spread = source - source.mean(axis=0)
    left, singular, right = np.linalg.svd((target - target.mean(axis=0)).T @ spread)
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])  # never a mirror
    turn = left * signs @ right
    factor = singular @ signs / (spread**2).sum() if scale and spread.any() else 1
    moved = estimate.copy()
    moved[:, :3] = turn @ estimate[:, :3]
    moved[:, :3, 3] = factor * (moved[:, :3, 3] - turn @ source.mean(axis=0)) + target.mean(axis=0)
    return moved


def ate(truth: Poses, estimate: Poses) -> float:
    """The absolute trajectory error: the root mean square of the metres between positions, as they lie."""
    return root_mean_square([pose_errors(truth, estimate)[0]])


def rpe(pairs: Iterable[tuple[Poses, Poses]], delta: int = 1) -> tuple[float, float]:
    """The relative pose error over `delta` frames, in metres and degrees, pooled over (truth, estimate)."""
    errors = [_relative_errors(*pair, slice(-delta), slice(delta, None)) for pair in pairs]
    return root_mean_square(pair[0] for pair in errors), root_mean_square(pair[1] for pair in errors)


def segment_lengths(truths: Iterable[Poses]) -> tuple[float, ...]:
    """KITTI's, if a path holds two of them. Otherwise eight multiples of a round length, which all fit."""
    longest = max((_travelled(truth)[-1] for truth in truths if len(truth)), default=0)
    if longest > KITTI_M[1]:
        return KITTI_M
    most = longest / len(KITTI_M)
    units = [digit * 10.0**power for power in range(-3, 2) for digit in (1, 2, 5)]
    unit = max((unit for unit in units if unit < most), default=0)
    return tuple(round(unit * (count + 1), 3) for count in range(len(KITTI_M)) if unit)


def drift(pairs: Sequence[tuple[Poses, Poses]], lengths_m: Sequence[float] | None = None) -> Drift:
    """The error at the end of a segment whose start is put right, per metre, pooled over (truth, estimate).

    With KITTI's lengths it is KITTI's measure: segments start at every tenth frame, and count as exactly
    that long. Others start at every frame and count as long as they are, since one step may exceed them.
    """
    lengths_m = segment_lengths(truth for truth, _ in pairs) if lengths_m is None else lengths_m
    kitti, rates, used = tuple(lengths_m) == KITTI_M, [], set()
    for truth, estimate in pairs:
        travelled = _travelled(truth)
        starts = np.arange(0, len(truth), _KITTI_STRIDE if kitti else 1)
        for length in lengths_m:
            ends = np.searchsorted(travelled, travelled[starts] + length, side="right")
            first, last = starts[ends < len(truth)], ends[ends < len(truth)]
            errors = np.array(_relative_errors(truth, estimate, first, last))
            errors /= length if kitti else travelled[last] - travelled[first]
            if (scored := np.isfinite(errors).all(axis=0)).any():
                rates.append(errors[:, scored])
                used.add(length)
    metres, degrees = np.hstack(rates).mean(axis=1).tolist() if rates else (math.nan, math.nan)
    return Drift(100 * metres, degrees, tuple(sorted(used)))


def _relative_errors(
    truth: Poses, estimate: Poses, first: slice | NDArray[np.intp], last: slice | NDArray[np.intp]
) -> tuple[Floats, Floats]:
    return pose_errors(inverse(truth[first]) @ truth[last], inverse(estimate[first]) @ estimate[last])


def _travelled(truth: Poses) -> Floats:
    """Metres along the path up to each frame, straight across those that are unknown."""
    steps, at = np.zeros(len(truth)), np.flatnonzero(known(truth))
    steps[at[1:]] = np.linalg.norm(np.diff(truth[at, :3, 3], axis=0), axis=1)
    return np.cumsum(steps)


def root_mean_square(errors: Iterable[Floats]) -> float:
    """Of all that are finite, or NaN if there is none."""
    values = np.concatenate([np.empty(0), *errors])
    values = values[np.isfinite(values)]
    return math.sqrt(np.mean(values**2)) if values.size else math.nan
