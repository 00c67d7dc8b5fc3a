"""Comparing and changing the sizes of frames. Sizes are (width, height)."""

from typing import Any

import cv2
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading, Sensor

Size = tuple[int, int]


def resize(reading: Reading, sensor: Sensor, size: Size) -> Reading:
    """Depth is never interpolated: between an edge and what lies behind it, there is no surface."""
    if sensor.kind == "depth":
        return resize_nearest(reading, size)
    shrinking = size[0] * size[1] < reading.shape[0] * reading.shape[1]
    return _resize(reading, size, cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def resize_nearest(values: NDArray[Any], size: Size) -> NDArray[Any]:
    """Resize (H, W[, C]) labels or depth, making up no value and shifting nothing."""
    return _resize(values, size, cv2.INTER_NEAREST_EXACT)


def size_of(pixels: NDArray[Any]) -> Size:
    return pixels.shape[1], pixels.shape[0]


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled, to within 2% or the rounding of a pixel."""
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= max(0.02, 1 / min(*a, *b))


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def _resize(pixels: NDArray[Any], size: Size, interpolation: int) -> NDArray[Any]:
    if size_of(pixels) == tuple(size):
        return pixels
    return cv2.resize(pixels, size, interpolation=interpolation).reshape(size[1], size[0], *pixels.shape[2:])
