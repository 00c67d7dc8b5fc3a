"""A smooth mesh through matches: a homography by RANSAC, bent by moving least squares where that helps."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.registration import MAX_COORDINATE, cell_areas, shares
from fieldsense.sensors.sizes import Size

Array = NDArray[np.float64]

_CELLS = 24
"""Along the longer side."""
_REACHES = 0.4, 0.2, 0.1, 0.06
"""How far a match pulls in each round of bending, as a share of the diagonal."""
_FOLDS = 5
_WORTHWHILE = 0.9
"""More bending must bring the error on unseen matches down to this share."""


class Fit(NamedTuple):
    """(rows, columns, 2) source pixels, and each match's miss when it is left out, in source pixels."""

    grid: Array
    misses: Array


def fit_mesh(points: Array, targets: Array, size: Size, tolerance: float) -> Fit | None:
    """Fit (N, 2) reference pixels to their `targets`, or give None if no camera could see them so."""
    homography = _homography(points, targets, tolerance)
    columns, rows = (max(round(_CELLS * side / max(size)), 1) + 1 for side in size)
    nodes = np.dstack(np.meshgrid(np.linspace(0, size[0], columns), np.linspace(0, size[1], rows))) - 0.5
    if homography is None or (nodes @ homography[2, :2] + homography[2, 2] <= 0).any():
        return None
    flat = np.asarray(cv2.perspectiveTransform(nodes, homography), np.float64)
    bender = _Bender(nodes, points, targets, size)
    # Whole tiles are left out, since the errors of neighbouring matches are alike.
    tiles = (points * (_CELLS / 2 / max(size))).astype(int)
    folds = (tiles[:, 0] + 2 * tiles[:, 1]) % _FOLDS
    misses = np.empty((len(_REACHES) + 1, len(points)))
    for fold in range(_FOLDS):
        for rounds, grid in enumerate(bender.rounds(flat, folds != fold)):
            misses[rounds, folds == fold] = np.hypot(*bender.residuals(grid)[folds == fold].T)
    plausible = misses.min(axis=0) < tolerance
    errors = np.minimum(misses, tolerance)[:, plausible].sum(axis=1)
    chosen = 0
    for rounds, error in enumerate(errors):
        if error < _WORTHWHILE * errors[chosen]:
            chosen = rounds
    grid = bender.rounds(flat, folds >= 0)[chosen].round(2)  # as it is stored
    sound = np.abs(grid).max() <= MAX_COORDINATE and (cell_areas(grid) > 0).all()
    return Fit(grid, misses[chosen]) if sound else None


def _homography(points: Array, targets: Array, tolerance: float) -> Array | None:
    homography, inliers = cv2.findHomography(points, targets, cv2.RANSAC, tolerance, maxIters=5000)
    for _ in range(3):  # the tolerance allows for lenses, and lets in poor matches with them
        if homography is None:
            return None
        misses = np.hypot(*(cv2.perspectiveTransform(points[None], homography)[0] - targets).T)
        close = misses <= 3 * np.median(misses[inliers.ravel() > 0]) + 0.1
        if close.sum() < 4:
            return None
        homography, _ = cv2.findHomography(points[close], targets[close])
    return None if homography is None else np.asarray(homography, np.float64)


class _Bender:
    """Affine moving least squares (Schaefer et al., 2006) on what a mesh still misses, wide then narrow."""

    def __init__(self, nodes: Array, points: Array, targets: Array, size: Size) -> None:
        self._targets = targets
        self._across, self._down = (
            shares((points[:, axis] + 0.5) / size[axis], nodes.shape[1 - axis]) for axis in (0, 1)
        )
        self._nodes, self._points = (p.reshape(-1, 2) / math.hypot(*size) for p in (nodes, points))
        squared = ((self._nodes[:, None] - self._points) ** 2).sum(axis=2)
        self._pulls = [(1 + squared / reach**2) ** -4 for reach in _REACHES]

    def residuals(self, grid: Array) -> Array:
        mapped = [((self._down @ grid[..., axis]) * self._across).sum(axis=1) for axis in (0, 1)]
        return self._targets - np.stack(mapped, axis=1)

    def rounds(self, grid: Array, used: NDArray[np.bool_]) -> list[Array]:
        """The mesh as given, and after each round."""
        grids = [grid]
        for reach, pulls in zip(_REACHES, self._pulls, strict=True):
            for _ in range(2):
                if used.any():
                    grid = grid + self._shifts(self.residuals(grid), used, pulls, reach).reshape(grid.shape)
            grids.append(grid)
        return grids

    def _shifts(self, residuals: Array, used: NDArray[np.bool_], pulls: Array, reach: float) -> Array:
        misses = np.hypot(*residuals.T)
        trust = used / (1 + (misses / (3 * np.median(misses[used]) + 0.1)) ** 2) ** 2
        basis = np.column_stack([np.ones(len(residuals)), self._points])
        products = basis[:, :, None] * np.hstack([basis, residuals])[:, None] * trust[:, None, None]
        sums = (pulls @ products.reshape(-1, 15)).reshape(-1, 3, 5)
        # Far from all matches, these priors leave a node where the wider rounds put it.
        at_node = np.column_stack([np.ones(len(self._nodes)), self._nodes])
        prior = at_node[:, :, None] * at_node[:, None] + np.diag([0, reach**2, reach**2])
        affine = np.linalg.solve(sums[..., :3] + 0.05 * prior, sums[..., 3:])
        return np.einsum("ni,nij->nj", at_node, affine)
