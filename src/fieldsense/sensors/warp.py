"""A stored registration, applied as one remap."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.sensors.registration import Registration, cell_areas, in_view
from fieldsense.sensors.sizes import Size, resize, same_shape, size_of, size_text
from fieldsense.sensors.spec import Reading, Sensor


def warp(reading: Reading, sensor: Sensor, registration: Registration, size: Size | None = None) -> Reading:
    """The second camera's reading over the whole reference frame, at `size` or else at that frame's own.

    Depth is never interpolated. What the sensor does not see is unknown depth, or black.
    """
    size = size or registration.reference_size
    check_shapes(sensor.name, size_of(reading), size, registration)
    depth = sensor.kind == "depth"
    shrunk, lookup = _lookup(registration, size_of(reading), size, depth)
    mapped = cv2.remap(
        resize(reading, sensor, shrunk),
        lookup[0],
        lookup[1],
        cv2.INTER_NEAREST if depth else cv2.INTER_LINEAR,
        borderValue=[0 if depth else sensor.span[0]] * 4,
    )
    return mapped.reshape(size[1], size[0], -1)


def check_shapes(sensor: str, own: Size, frame: Size, registration: Registration) -> None:
    for name, given, known in (
        (sensor, own, registration.source_size),
        (f"The frame that {sensor} is aligned to", frame, registration.reference_size),
    ):
        if not same_shape(given, known):
            raise InputError(
                f"{name} is {size_text(given)}, but was {size_text(known)} when the cameras were registered. "
                "Give frames of that shape, or register them again."
            )


@lru_cache(maxsize=8)
def _lookup(
    registration: Registration, source: Size, size: Size, depth: bool
) -> tuple[Size, NDArray[np.float32]]:
    """The size to bring the source to, and the (2, H, W) pixel of it for each pixel of the result."""
    points = registration.lookup(size)
    unseen = ~in_view(points, registration.source_size)
    fractions = (points + 0.5) / registration.source_size
    if not depth:
        # A remap that skips pixels aliases, so a much finer source is averaged first.
        stride = math.sqrt(source[0] * source[1] * abs(_share_of_frame(fractions)))
        factor = max(int(stride + 0.25), 1)
        source = max(source[0] // factor, 1), max(source[1] // factor, 1)
    # Clipped, so that the outermost pixels are not blended with black.
    points = np.clip(fractions * source - 0.5, 0, np.subtract(source, 1))
    points[unseen] = -2
    return source, np.ascontiguousarray(points.transpose(2, 0, 1), np.float32)


def _share_of_frame(fractions: NDArray[np.float64]) -> float:
    """How much of the source frame a typical pixel of the result covers."""
    return float(np.median(cell_areas(fractions))) if min(fractions.shape[:2]) > 1 else 0
