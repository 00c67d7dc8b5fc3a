"""The ground around a robot and a way across it, in its base frame (REP 103: x ahead, y left)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNSEEN, OBSTACLE = -1, 100


@dataclass(frozen=True, eq=False)
class Grid:
    cells: NDArray[np.int8]
    """(rows along y, columns along x), as in nav_msgs/OccupancyGrid: 0 to 100, and -1 if never seen."""
    resolution_m: float
    origin_xy: tuple[float, float]
    """The outer corner of cell (0, 0)."""

    @property
    def base_from_cell(self) -> NDArray[np.float64]:
        """(3, 3), from (column, row, 1) to the (x, y, 1) of that cell's centre."""
        size, (x, y) = self.resolution_m, self.origin_xy
        return np.array([[size, 0, x + size / 2], [0, size, y + size / 2], [0, 0, 1]])

    @property
    def centres(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """x for each column and y for each row, shaped to broadcast."""
        rows, columns = ((np.arange(count) + 0.5) * self.resolution_m for count in self.cells.shape)
        return self.origin_xy[0] + columns, self.origin_xy[1] + rows[:, None]

    def cell_at(self, x: ArrayLike, y: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The row and column of each place, which may be off the grid."""
        column, row = (
            np.floor(np.subtract(values, origin) / self.resolution_m).astype(np.intp)
            for values, origin in zip((x, y), self.origin_xy, strict=True)
        )
        return row, column


@dataclass(frozen=True, eq=False)
class Plan:
    grid: Grid | None
    waypoints: NDArray[np.float64]
    """(N, 3) x, y and yaw, in the base frame at the frame's stamp. Empty for a stop."""
    stop: str | None = None
    """Why the robot must stop, if it must."""

    @classmethod
    def stopped(cls, reason: str, grid: Grid | None = None) -> "Plan":
        return cls(grid, np.empty((0, 3)), reason)
