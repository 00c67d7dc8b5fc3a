"""The best way forward over a grid, by dynamic programming over place and heading."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.plans import OBSTACLE, Grid
from fieldsense.robot.trail_settings import TrailSettings

_STEEPEST = 1.5
"""The most that a path moves sideways for each metre ahead."""
# Against the cost of a step with only just enough room, which is 1.
_TURN, _CLASS, _SQUEEZE = 0.06, 0.04, 5.0


def find_waypoints(grid: Grid, settings: TrailSettings) -> NDArray[np.float64]:
    """(N, 3) x, y and yaw from the robot on. Of the ways that reach farthest, the roomiest and cheapest.

    Each step goes the same distance along x, and at most one cell more or less sideways than the last.
    """
    size = grid.resolution_m
    stride = max(round(np.sqrt(settings.turn_radius_m / size)), 1)
    row, column = (int(index) for index in grid.cell_at(0, 0))
    costs = _costs(grid, settings)[:, column:].T
    rows, most = costs.shape[1], round(_STEEPEST * stride)
    moves = np.arange(-most, most + 1)[:, None]
    came_from, midway = ((np.arange(rows) - back).clip(0, rows - 1) for back in (moves, moves // 2))
    flat = came_from + rows * (moves + most)

    totals = [np.full((len(moves), rows), np.inf, np.float32)]
    totals[0][most, row] = 0
    for ahead in range(stride, len(costs), stride):
        best, turned = totals[-1].copy(), totals[-1] + _TURN
        np.minimum(best[1:], turned[:-1], out=best[1:])
        np.minimum(best[:-1], turned[1:], out=best[:-1])
        total = best.take(flat) + (costs[ahead] + costs[ahead - stride // 2].take(midway)) / 2
        if total.min() == np.inf:
            break
        totals.append(total)

    change = np.abs(moves - moves.T)
    turns = np.where(change > 1, np.inf, _TURN * change)
    move, at = divmod(int(totals[-1].argmin()), rows)
    path = [at]
    for total in totals[-2::-1]:
        at = came_from[move, at]
        move = int((total[:, at] + turns[move]).argmin())
        path.append(at)
    y = (np.array(path[::-1]) - row) * size
    y[1:-1] = (y[:-2] + 2 * y[1:-1] + y[2:]) / 4
    yaw = np.arctan(np.gradient(y, stride * size)) if len(y) > 1 else np.zeros(1)
    yaw[0] = 0
    return np.column_stack([np.arange(len(y)) * stride * size, y, yaw])


def _costs(grid: Grid, settings: TrailSettings) -> NDArray[np.float32]:
    """Of the robot's centre being in each cell. It is infinite where the robot does not fit."""
    free = (grid.cells >= 0) & (grid.cells < OBSTACLE)
    free[[0, -1]] = False
    cells_away = cv2.distanceTransform(free.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    room = np.maximum((cells_away - 0.5) * grid.resolution_m, 1e-3)
    span = 2 * round(settings.half_lane_m / grid.resolution_m) + 1
    ground = cv2.blur((grid.cells * free).astype(np.float32), (span, span))
    costs = np.square(settings.half_lane_m / room) + _CLASS * ground
    # A robot that has strayed into its clearance must be able to drive out of it.
    near = grid.centres[0] < min(settings.turn_radius_m, settings.least_path_m)
    tight = room < settings.half_lane_m
    costs[tight] *= _SQUEEZE
    costs[(tight & ~near) | (room < settings.width_m / 2)] = np.inf
    return np.asarray(costs, np.float32)
