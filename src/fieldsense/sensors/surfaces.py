"""The rays and surface normals of a depth frame. Lens distortion is ignored."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import Size, size_of

Plane = NDArray[np.float32]
"""(H, W)"""


def lens_for(camera: Camera | None, frame: Size) -> Camera:
    """The camera of a frame of this size."""
    if camera is None:  # a usual depth camera sees about 64 degrees across
        focal = 0.8 * max(frame)
        return Camera(fx=focal, fy=focal, cx=(frame[0] - 1) / 2, cy=(frame[1] - 1) / 2, size=frame)
    return camera.resized(frame)


@lru_cache(maxsize=16)
def rays(lens: Camera) -> tuple[Plane, Plane]:
    """x / z for each column and y / z for each row, shaped to broadcast."""
    assert lens.size
    columns, rows = (np.arange(length, dtype=np.float32) for length in lens.size)
    return (columns - lens.cx) / lens.fx, (rows[:, None] - lens.cy) / lens.fy


def thinned(metres: Plane, lens: Camera, step: int) -> tuple[Plane, Camera]:
    """Every `step`th pixel, and the camera that sees exactly those."""
    kept = np.ascontiguousarray(metres[::step, ::step])
    scaled = {name: getattr(lens, name) / step for name in ("fx", "fy", "cx", "cy")}
    return kept, lens.model_copy(update={**scaled, "size": size_of(kept)})


def normals(metres: Plane, lens: Camera, window: int) -> list[Plane]:
    """x, y and z of the unit normals that face the camera, from the measured pixels of a square window.

    On a plane, inverse depth is linear in the pixel's ray, and its coefficients are the normal. Its slopes
    are averaged between measured neighbours on one surface, so neither a hole nor an edge bends them.
    """
    inverse = np.divide(metres > 0, np.maximum(metres, 1e-3), dtype=np.float32)
    x, y = _slope(inverse, 1, lens.fx, window), _slope(inverse, 0, lens.fy, window)
    ray_x, ray_y = rays(lens)
    z = inverse - ray_x * x - ray_y * y
    scale = -1 / np.sqrt(x * x + y * y + z * z + np.float32(1e-20))
    return [x * scale, y * scale, z * scale]


def _slope(inverse: Plane, axis: int, focal: float, window: int) -> Plane:
    """Inverse depth's change with the ray along an axis."""
    step = np.diff(inverse, axis=axis, prepend=inverse.take([0], axis))
    ahead = np.diff(inverse, axis=axis, append=inverse.take([-1], axis))
    # An edge is a step much larger than the next. Far ground is steep too, but evenly so.
    smooth = np.abs(step - ahead) < np.float32(0.06) * inverse
    weight = smooth.astype(np.float32)
    ends = weight.swapaxes(0, axis)
    ends[0] = ends[-1] = 0
    total, count = (cv2.blur(plane, (window, window)) for plane in ((step + ahead) * weight, weight))
    return total * np.float32(focal / 2) / np.maximum(count, np.float32(1e-3))
