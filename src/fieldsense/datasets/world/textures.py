"""Seeded noise that is fixed to world coordinates, so that a point looks the same from every view."""

import cv2
import numpy as np

from fieldsense.datasets.world.solids import Singles

_PERIOD = 256


class Noise:
    """Four independent channels between -1 and 1, at (H, W) points whose coordinates count cells."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._table = rng.uniform(-1, 1, (_PERIOD, _PERIOD, 4)).astype(np.float32)
        self._padded = np.pad(self._table, ((0, 1), (0, 1), (0, 0)), "wrap")

    def smooth(self, x: Singles, y: Singles, z: Singles) -> Singles:
        """Linear between cells. Each whole z is a shifted copy of one plane."""
        level = np.floor(z)
        below, above = (self._plane(x + 37 * k, y + 101 * k) for k in (level, level + 1))
        return below + (above - below) * spread(z - level)

    def flecks(self, x: Singles, y: Singles, z: Singles) -> Singles:
        """Constant within each cell, which gives leaves and pebbles their edges."""
        i, j, k = (np.floor(value).astype(np.int32) for value in (x + 0.4 * z, y + 0.4 * x, z + 0.4 * y))
        return self._table.reshape(-1, 4).take((i + 263 * j + 25943 * k) & (_PERIOD**2 - 1), 0)

    def _plane(self, x: Singles, y: Singles) -> Singles:
        u, v = (value - np.floor(value / _PERIOD) * _PERIOD for value in (x, y))
        return np.asarray(cv2.remap(self._padded, u, v, cv2.INTER_LINEAR), np.float32)


def spread(plane: Singles) -> Singles:
    """A plane copied to four channels. NumPy is slow to broadcast along so short an axis."""
    return np.asarray(cv2.merge([plane] * 4))
