"""Cast shadows, from a map of the highest thing on each sunbeam. A beam is named by where it lands."""

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.world.forest import STRIP_M, TOP_M
from fieldsense.datasets.world.solids import Singles, Solids, cast
from fieldsense.geometry.camera import Camera

_PER_M = 8
_HALF_SPAN_M = 56


def shadow_strip(solids: Solids, sun: NDArray[np.float64], strip: int) -> Singles:
    """The height at which each beam that lands in this strip is first stopped: (across, along)."""
    view_from_world = np.eye(4)
    view_from_world[:3, 2] = -sun / sun[2]
    view_from_world[:3, 3] = -strip * STRIP_M, _HALF_SPAN_M, TOP_M
    ground = np.full((2 * _HALF_SPAN_M * _PER_M, STRIP_M * _PER_M), TOP_M, np.float32)
    depth, _ = cast(solids, view_from_world, Camera(fx=_PER_M, fy=_PER_M, cx=0, cy=0), ground, parallel=True)
    return ground - depth


def sunlit(heights: Singles, first_strip: int, sun: NDArray[np.float64], points: Singles) -> Singles:
    """From 0 in shadow to 1 in the sun, at (3, ...) points, given the maps of strips laid side by side."""
    x, y, z = points
    rows, columns = heights.shape
    u = ((x - z * float(sun[0] / sun[2]) - first_strip * STRIP_M) * _PER_M).clip(0, columns - 2)
    v = ((y - z * float(sun[1] / sun[2]) + _HALF_SPAN_M) * _PER_M).clip(0, rows - 2)
    corner = v.astype(np.intp) * columns + u.astype(np.intp)
    u, v = u - np.floor(u), v - np.floor(v)
    # Blending the verdicts, not the heights, softens the edge without moving it.
    a, b, c, d = (heights.take(corner + step) < z + 0.1 for step in (0, 1, columns, columns + 1))
    return (a * (1 - u) + b * u) * (1 - v) + (c * (1 - u) + d * u) * v
