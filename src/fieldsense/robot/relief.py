"""How high the points of a depth frame stand above the ground, which may slope, rise and fall."""

import numpy as np
from numpy.typing import NDArray

from fieldsense.robot.trail_settings import TrailSettings
from fieldsense.sensors.surfaces import Plane

_ROWS = 4
"""Slopes are measured over this many rows of pixels, since neighbours differ mostly by noise."""
_NEAR_M = 1.0
_LEAST_POINTS = 8


class Relief:
    """The plane that the robot stands on, and a profile along x that departs from it no faster than a slope.

    It is fitted to those of the (3, H, W) `points` in the base frame that are `drivable` and lie level.
    """

    def __init__(self, points: Plane, drivable: NDArray[np.bool_], settings: TrailSettings) -> None:
        steepest = float(np.tan(np.radians(settings.max_slope_deg)))
        upper, lower = points[:, :-_ROWS, ::3], points[:, _ROWS:, ::3]
        dx, dy, dz = upper - lower
        level = dz * dz <= steepest**2 * (dx * dx + dy * dy)
        level &= (
            drivable[:-_ROWS, ::3] & drivable[_ROWS:, ::3] & (lower[0] > 0) & (lower[0] < settings.reach_m)
        )
        x, y, z = lower[:, level]
        self._tilt = _tilt(x, y, z, steepest)
        self._profile = _profile(x, z - self._plane(x, y), settings.obstacle_height_m, steepest)

    def __call__(self, x: Plane, y: Plane) -> Plane:
        """The ground's z."""
        return self._plane(x, y) + np.interp(x, *self._profile).astype(np.float32)

    def _plane(self, x: Plane, y: Plane) -> Plane:
        return self._tilt[0] * x + self._tilt[1] * y


def _tilt(x: Plane, y: Plane, z: Plane, steepest: float) -> list[float]:
    """The slopes along x and y of the nearest ground, as a plane that passes under the robot."""
    if len(x) < _LEAST_POINTS:
        return [0.0, 0.0]
    near = x < x.min() + _NEAR_M
    places, z, tilt = np.stack([x[near], y[near]]), z[near], np.zeros(2)
    for tolerance_m in 0.2, 0.1, 0.05, 0.03:
        weighted = places / (1 + np.square((z - tilt @ places) / tolerance_m)) ** 2
        tilt = np.linalg.solve(weighted @ places.T + 1e-3 * np.eye(2), weighted @ z)
    return tilt.clip(-steepest, steepest).tolist()


def _profile(x: Plane, z: Plane, step_m: float, steepest: float) -> tuple[list[float], list[float]]:
    """Knots at the medians of bands of x, outwards from the robot. A band that is a step away is left out."""
    order = x.argsort()
    x, z, band_m = x[order], z[order], step_m / steepest
    cuts = np.flatnonzero(np.diff(x // band_m)) + 1
    along, heights, slope = [0.0], [0.0], 0.0
    for band_x, band_z in zip(np.split(x, cuts), np.split(z, cuts), strict=True):
        if (count := len(band_x)) < _LEAST_POINTS:
            continue
        middle, height = float(band_x[count // 2]), float(np.sort(band_z)[count // 2])
        run, rise = middle - along[-1], height - heights[-1]
        if min(abs(rise), abs(rise - slope * run)) <= step_m:
            slope = min(max(rise / run, -steepest), steepest)
            along.append(middle)
            heights.append(height)
    # The last knot is in the middle of its band, so the slope goes on a little.
    return [*along, along[-1] + band_m], [*heights, heights[-1] + slope * band_m]
