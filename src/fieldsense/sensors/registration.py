"""Where a second camera sees each pixel of the reference camera. Sizes are (width, height).

`register` estimates it and `warp` applies it. This module imports neither, so that a `Sensor` can hold one.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, model_validator

MAX_NODES = 33
MAX_COORDINATE = 1e6
MAX_SIDE = 32766
"""The most that OpenCV's remap takes."""

_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
_Nodes = Annotated[int, Field(ge=2, le=MAX_NODES)]
_Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class Registration(BaseModel):
    """A mesh of `nodes` (columns, rows), spread evenly from edge to edge of the reference frame.

    `mesh` holds each node's x and y in source pixels, row by row. `overlap` is the (left, top, right, bottom)
    of the reference pixels that both cameras see, as in a slice. `error_px` is the median distance, in
    reference pixels, from the mesh to matches that were left out of its fit.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    reference_size: tuple[_Side, _Side]
    source_size: tuple[_Side, _Side]
    overlap: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]
    error_px: NonNegativeFloat = 0
    nodes: tuple[_Nodes, _Nodes]
    mesh: tuple[_Coordinate, ...] = Field(max_length=2 * MAX_NODES**2, repr=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.mesh) != (wanted := 2 * self.nodes[0] * self.nodes[1]):
            raise ValueError(f"the mesh has {len(self.mesh)} numbers, but its nodes need {wanted}")
        left, top, right, bottom = self.overlap
        if not (left < right <= self.reference_size[0] and top < bottom <= self.reference_size[1]):
            raise ValueError("the overlap is not a rectangle inside the reference frame")
        if (cell_areas(self._grid()) <= 0).any():
            raise ValueError("the mesh folds over itself")
        return self

    def lookup(self, size: tuple[int, int] | None = None) -> NDArray[np.float64]:
        """(H, W, 2) source pixels for the reference frame, or for that frame scaled to `size`."""
        return spread(self._grid(), size or self.reference_size)

    def box(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """`overlap`, for the reference frame scaled to `size`."""
        (width, height), (full_width, full_height) = size, self.reference_size
        left, top, right, bottom = self.overlap
        first = -(-left * width // full_width), -(-top * height // full_height)
        return *first, right * width // full_width, bottom * height // full_height

    def crop(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The overlap, as a view of (H, W[, C]) pixels that span the reference frame at any scale."""
        left, top, right, bottom = self.box((pixels.shape[1], pixels.shape[0]))
        return pixels[top:bottom, left:right]

    def _grid(self) -> NDArray[np.float64]:
        return np.reshape(self.mesh, (self.nodes[1], self.nodes[0], 2))


def spread(
    grid: NDArray[np.float64], size: tuple[int, int], picked: Sequence[NDArray[np.intp]] = ()
) -> NDArray[np.float64]:
    """A (rows, columns, 2) mesh, interpolated at every pixel of a frame, or at `picked` columns and rows."""
    xs, ys = picked or [np.arange(side) for side in size]
    across, down = shares((xs + 0.5) / size[0], grid.shape[1]), shares((ys + 0.5) / size[1], grid.shape[0])
    return np.dstack([down @ grid[..., axis] @ across.T for axis in (0, 1)])


def shares(positions: NDArray[np.floating], nodes: int) -> NDArray[np.float64]:
    """(N, nodes) weights of linear interpolation, for positions from 0 to 1."""
    return np.maximum(1 - np.abs(positions[:, None] * (nodes - 1) - np.arange(nodes)), 0)


def cell_areas(grid: NDArray[np.float64]) -> NDArray[np.float64]:
    """The area of each cell in source pixels, negative where it is mirrored."""
    falling, rising = grid[1:, 1:] - grid[:-1, :-1], grid[1:, :-1] - grid[:-1, 1:]
    return (falling[..., 0] * rising[..., 1] - falling[..., 1] * rising[..., 0]) / 2


def in_view(points: NDArray[np.float64], size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.asarray(((points >= -0.5) & (points <= np.subtract(size, 0.5))).all(axis=-1))
