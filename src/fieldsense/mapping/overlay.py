"""What is fixed in the frame, such as a caption or the robot's own body, and so marks no place."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.mapping.atlas import separation
from fieldsense.mapping.features import Floats, dot_px, match
from fieldsense.mapping.views import View

_CELLS, _REACH = 64, 5
_LEAST_TIMES, _APART = 3, 0.1


def stays(first: View, second: View, own: NDArray[np.intp], other: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which matches are at the same pixel in both."""
    assert first.camera.size
    moved = np.linalg.norm(first.features.pixels[own] - second.features.pixels[other], axis=1)
    return moved < dot_px(first.camera.size)


def find_overlay(views: Sequence[View]) -> NDArray[np.bool_]:
    """A coarse picture of where features stay, time and again, while the camera goes elsewhere."""
    times, pairs = np.zeros((_CELLS, _CELLS), int), 0
    for first, second in [*pairwise(views), *zip(views, views[len(views) // 2 :], strict=False)]:
        if separation(first.world_from_camera, second.world_from_camera, 1) > _APART:
            own, other = match(first.described, second.described)
            marked = np.zeros(times.shape, np.uint8)
            marked[_cells(first, first.features.pixels[own[stays(first, second, own, other)]])] = 1
            times, pairs = times + cv2.dilate(marked, np.ones((_REACH, _REACH))).astype(int), pairs + 1
    fixed = times >= max(_LEAST_TIMES, pairs / 4)
    return fixed & (fixed.mean() < 0.5)  # or else it is the poses that are wrong


def without_overlay(view: View, overlay: NDArray[np.bool_]) -> View:
    return view.only(~overlay[_cells(view, view.features.pixels)])


def _cells(view: View, pixels: Floats) -> tuple[NDArray[np.intp], ...]:
    return tuple((_CELLS * pixels / np.array(view.camera.size)).astype(int).clip(0, _CELLS - 1).T[::-1])
