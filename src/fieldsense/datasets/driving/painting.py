"""A strip of ground as a camera sees it."""

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.driving.track import Floats
from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera

_LEVEL_M, _LEVEL_PER_M = 0.05, 0.015
"""How far above or below the strip a measured point may lie: rough ground, and a degree of pitch."""


class Painter:
    """Meets each pixel's ray with the strip. Projecting the strip would let a wide lens fold it into view."""

    def __init__(self, camera: Camera) -> None:
        assert camera.size
        pixels = np.indices(camera.size).T
        self._rays = camera.rays(pixels.reshape(-1, 2).astype(float)).reshape(pixels.shape)
        x, y = self._rays[..., 0], self._rays[..., 1]
        self._spans = (y.min(axis=1), y.max(axis=1)), (x.min(axis=0), x.max(axis=0))

    def paint(self, rungs: Floats, labels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Floats]:
        """(H, W) labels and depths of the pieces between (N, 2, 3) rungs in the camera's frame.

        The nearest piece wins, with a label or without, so a crest hides what lies behind it.
        """
        painted = np.full(self._rays.shape[:2], UNKNOWN, np.uint8)
        nearest = np.full(painted.shape, np.inf)
        for first, second, label in zip(rungs, rungs[1:], labels, strict=False):
            for corners in np.array([[*first, second[0]], [first[1], *second]]):
                if (box := self._box(corners)) and abs(np.linalg.det(corners)) > 1e-12:
                    # Each ray as a sum of the corners. It meets the triangle if no weight is negative.
                    unmix = np.linalg.inv(corners)
                    weights = self._rays[box] @ unmix[:2] + unmix[2]
                    met = (weights > -1e-9).all(axis=2)
                    depth = np.divide(1, weights.sum(axis=2), out=np.full(met.shape, np.inf), where=met)
                    np.copyto(painted[box], label, where=depth < nearest[box])
                    np.minimum(nearest[box], depth, out=nearest[box])
        return painted, nearest

    def _box(self, corners: Floats) -> tuple[slice, ...] | None:
        """The rows and columns in which a triangle may lie."""
        if corners[:, 2].max() <= 0:
            return None
        box = []
        for axis, (lows, highs) in zip((1, 0), self._spans, strict=True):
            slopes = corners[:, axis] / corners[:, 2].clip(1e-9)
            bounded = corners[:, 2].min() > 0 or np.ptp(np.sign(corners[:, axis])) == 0
            low, high = (slopes.min(), slopes.max()) if bounded else (-np.inf, np.inf)
            if not (met := np.flatnonzero((highs >= low) & (lows <= high))).size:
                return None
            box.append(slice(met[0], met[-1] + 1))
        return tuple(box)


def hidden(strip_m: Floats, measured_m: NDArray[np.float32], height_m: float) -> NDArray[np.bool_]:
    """Where depth sees something other than the strip, from a camera this high above the ground.

    They are compared by height, since at a grazing angle a pebble shifts the depth by a metre.
    """
    off_level = height_m * np.abs(1 - measured_m / strip_m)
    return (measured_m > 0) & (off_level > _LEVEL_M + _LEVEL_PER_M * strip_m)
