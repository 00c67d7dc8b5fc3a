"""What one frame says of each cell of the ground."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import OBSTACLE, UNSEEN, Grid
from fieldsense.geometry.poses import inverse
from fieldsense.robot.relief import Relief
from fieldsense.robot.trail_settings import TrailSettings
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.sensors.surfaces import Plane, rays

Cells = NDArray[np.int8]

OUTSIDE = -2
"""A cell that was never in view. One that was in view, but hidden or without a label, is UNSEEN."""

_LEAST_WIDTH = 160


def blank_grid(settings: TrailSettings) -> Grid:
    """From a robot's width behind to the reach ahead. The robot is at the centre of a cell."""
    size, reach = settings.resolution_m, settings.reach_m
    behind, ahead, aside = (round(metres / size) for metres in (settings.width_m, reach, reach * 2 / 3))
    cells = np.full((2 * aside + 1, behind + ahead + 1), OUTSIDE, np.int8)
    return Grid(cells, size, (-(behind + 0.5) * size, -(aside + 0.5) * size))


class GroundView:
    """Each cell looks its pixel up, so that distant ground has no gaps. The camera has a size and a mount."""

    def __init__(self, settings: TrailSettings, camera: Camera) -> None:
        assert camera.size
        self._settings, self._camera, self._grid = settings, camera, blank_grid(settings)
        # No more pixels are read than give one to a cell at the reach.
        scale = min(
            max(settings.reach_m / settings.resolution_m / camera.fx, _LEAST_WIDTH / camera.size[0]), 1
        )
        self._size = round(camera.size[0] * scale), round(camera.size[1] * scale)
        self._lens, mount = camera.resized(self._size), np.array(camera.base_from_camera)
        across, down = rays(self._lens)
        self._rays = np.stack([a * across + b * down + c for a, b, c in mount[:3, :3].tolist()])
        self._eye = mount[:3, 3, None, None].astype(np.float32)
        self._pixel_from_base = (self._lens.matrix @ inverse(mount)[:3]).tolist()
        self._x, self._y = (values.astype(np.float32) for values in self._grid.centres)
        self._flat = self._pixels(np.zeros_like(self._x))
        self._sources = lru_cache(4)(self._find_sources)

    def thinned(self, frame: NDArray[Any]) -> NDArray[Any]:
        """The pixels that are read, free of distortion."""
        return frame[self._sources(size_of(frame))[:2]]

    def __call__(self, costs: Cells, depth_m: Plane | None, size: Size) -> tuple[Cells, NDArray[np.bool_]]:
        """The cells, and those in which something stands. Costs and depth are thinned from `size`."""
        costs = np.where(self._sources(size)[2], costs, np.int8(OUTSIDE))
        occupied = np.zeros(self._grid.cells.shape, bool)
        if depth_m is None:
            return _look_up(costs, self._flat), occupied
        measured = (depth_m > 0) & (depth_m < 3 * self._settings.reach_m) & (costs != OUTSIDE)
        depth_m = np.where(measured, depth_m, 0).astype(np.float32)
        x, y, z = points = self._eye + self._rays * depth_m
        ground = Relief(points, measured & (costs >= 0) & (costs < OBSTACLE), self._settings)
        height, step = z - ground(x, y), self._settings.obstacle_height_m
        raised = _confirmed(measured & (height > step), depth_m)
        costs[raised] = UNSEEN  # it hides the ground behind it
        costs[_confirmed(measured & (height < -step), depth_m)] = OBSTACLE
        cells = _look_up(costs, self._pixels(ground(self._x, self._y)))
        standing = raised & (height < self._settings.height_m)
        row, column = self._grid.cell_at(x[standing], y[standing])
        inside = (row >= 0) & (row < cells.shape[0]) & (column >= 0) & (column < cells.shape[1])
        occupied[row[inside], column[inside]] = True
        cells[occupied] = OBSTACLE
        return cells, occupied

    def _pixels(self, z: Plane) -> tuple[Plane, Plane]:
        """Where each cell is seen, if the ground has these heights."""
        u, v, w = (a * self._x + b * self._y + c * z + d for a, b, c, d in self._pixel_from_base)
        ahead = np.maximum(w, 1e-2)
        return np.where(w > 1e-2, u / ahead, -1).clip(-1, 1e4), (v / ahead).clip(-1, 1e4)

    def _find_sources(self, size: Size) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
        """The row and column, in a frame of `size`, of each pixel that is read, and whether it is inside."""
        given = self._camera.resized(size)
        maps = cv2.initUndistortRectifyMap(
            given.matrix, given.coefficients, np.eye(3), self._lens.matrix, self._size, cv2.CV_32FC1
        )
        u, v = (np.rint(values).astype(np.intp) for values in maps)
        column, row = u.clip(0, size[0] - 1), v.clip(0, size[1] - 1)
        return row, column, (column == u) & (row == v)


def _look_up(costs: Cells, pixels: tuple[Plane, Plane]) -> Cells:
    """The median of each cell and its neighbours, since a stray label should not stop the robot."""
    shifted = cv2.remap((costs - OUTSIDE).view(np.uint8), *pixels, cv2.INTER_NEAREST)
    return cv2.medianBlur(shifted, 3).view(np.int8) + np.int8(OUTSIDE)


def _confirmed(mask: NDArray[np.bool_], depth_m: Plane) -> NDArray[np.bool_]:
    """The pixels of a mask with a neighbour in it at about their depth. A stray return has none."""
    kept = np.zeros_like(mask)
    for one, other in (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]):
        pair = mask[one] & mask[other] & (np.abs(depth_m[one] - depth_m[other]) < 0.1 * depth_m[one])
        kept[one] |= pair
        kept[other] |= pair
    return kept
