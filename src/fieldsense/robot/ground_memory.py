"""The ground that has left the view, so that the robot does not cut back into what it is passing."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.plans import OBSTACLE, Grid
from fieldsense.geometry.poses import Pose
from fieldsense.robot.traversability import OUTSIDE, Cells


class GroundMemory:
    """A square of the odometry's frame that follows the robot by whole cells, so that it never blurs."""

    def __init__(self, resolution_m: float, reach_m: float) -> None:
        self._half = round(reach_m / resolution_m)
        self._kept = Grid(np.full((2 * self._half,) * 2, OUTSIDE, np.int8), resolution_m, (0, 0))

    def reset(self) -> None:
        self._kept.cells[:] = OUTSIDE

    def __call__(self, seen: Grid, odom_from_base: Pose) -> Cells:
        """Take a frame's cells in, and return them with their gaps filled from earlier frames."""
        (x, y), yaw = odom_from_base[:2, 3], np.arctan2(odom_from_base[1, 0], odom_from_base[0, 0])
        planar = np.array([[np.cos(yaw), -np.sin(yaw), x], [np.sin(yaw), np.cos(yaw), y], [0, 0, 1]])
        corner = (np.rint(np.array([x, y]) / seen.resolution_m) - self._half) * seen.resolution_m
        moved = replace(self._kept, origin_xy=tuple(corner))
        earlier = _resampled(self._kept, moved, np.eye(3))
        self._kept = replace(moved, cells=_over(_resampled(seen, moved, np.linalg.inv(planar)), earlier))
        return _over(seen.cells, _resampled(self._kept, seen, planar))


def _over(new: Cells, old: Cells) -> Cells:
    return np.where(new >= 0, new, np.maximum(new, old))


def _resampled(source: Grid, target: Grid, source_from_target: NDArray[np.float64]) -> Cells:
    """The source's values in the target's cells."""
    matrix = (np.linalg.inv(source.base_from_cell) @ source_from_target @ target.base_from_cell)[:2]

    def warped(values: NDArray[np.uint8], interpolation: int) -> NDArray[np.uint8]:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(values, matrix, target.cells.shape[::-1], flags=flags))

    cells = warped((source.cells - OUTSIDE).view(np.uint8), cv2.INTER_NEAREST).view(np.int8) + OUTSIDE
    # The nearest cell alone would lose thin obstacles. Some cell always gets a quarter of one.
    cells[warped((source.cells == OBSTACLE) * np.uint8(100), cv2.INTER_LINEAR) >= 24] = OBSTACLE
    return cells
