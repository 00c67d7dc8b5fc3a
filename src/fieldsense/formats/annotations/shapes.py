"""Shapes as pixels. (0, 0) is the frame's top left corner, and a shape has the pixels whose centres it holds.

OpenCV and Pillow also fill a shape's outline, which makes neighbours overlap and thin things fat.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Size = tuple[int, int]


class Patch(NamedTuple):
    left: int
    top: int
    pixels: NDArray[np.bool_]


def polygon(points: ArrayLike, size: Size) -> Patch:
    """Corners as x, y pairs. Where it crosses itself, what is enclosed twice is outside."""
    starts = np.array(points, float).reshape(-1, 2)
    left, top, right, bottom = _bounds(starts, size)
    centres, turns = np.arange(top, bottom) + 0.5, np.zeros((bottom - top, right - left + 1), bool)
    for (x0, y0), (x1, y1) in zip(starts, np.roll(starts, -1, axis=0), strict=True):
        rows = np.flatnonzero((y0 <= centres) != (y1 <= centres))
        x = x0 + (centres[rows] - y0) * (x1 - x0) / (y1 - y0)
        turns[rows, np.ceil(x - 0.5).clip(left, right).astype(int) - left] ^= True
    return Patch(left, top, np.logical_xor.accumulate(turns, axis=1)[:, :-1])


def rectangle(corner: ArrayLike, opposite: ArrayLike, size: Size, degrees: float = 0) -> Patch:
    """Turned clockwise about its centre."""
    centre, half = np.add(corner, opposite) / 2, np.subtract(opposite, corner) / 2
    return polygon(centre + (half * [(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ _axes(degrees), size)


def ellipse(centre: ArrayLike, radii: tuple[float, float], size: Size, degrees: float = 0) -> Patch:
    left, top, right, bottom = _bounds(np.add(centre, [[-max(radii)], [max(radii)]]), size)
    offsets = np.indices((right - left, bottom - top)).T + np.subtract((left + 0.5, top + 0.5), centre)
    along = offsets @ _axes(degrees).T / np.maximum(radii, 1e-9)
    return Patch(left, top, np.square(along).sum(axis=2) <= 1)


def unpack_runs(counts: Sequence[int], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Row by row, from lengths that are empty and filled in turn."""
    if sum(counts) != shape[0] * shape[1]:
        raise ValueError(f"a mask's runs cover {sum(counts)} pixels of its {shape[0] * shape[1]}")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape)


def _axes(degrees: float) -> NDArray[np.float64]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def _bounds(points: NDArray[np.float64], size: Size) -> list[int]:
    if not np.isfinite(points).all():
        raise ValueError("a point is not finite")
    corners = np.clip([np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))], 0, size)
    return corners.astype(int).ravel().tolist()
