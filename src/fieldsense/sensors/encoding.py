"""A reading as the picture that a network takes. Training and the robot both call this.

It stays outside the graph because engines may run that in 16 or 8 bits, too few for raw depth or heat.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.sensors.surfaces import lens_for, rays

_DEPTH_RANGE = 64
"""The most that the far end of the log scale is of the near end, before margins."""
_WINDOW = 3, 3


def encoding_name(sensor: Sensor) -> str:
    """Stored with a model. Any change to what `encode` gives needs a new name beside the old."""
    return "log-depth-normals" if sensor.kind == "depth" else "levels"


def encode(reading: Reading, sensor: Sensor, camera: Camera | None) -> Reading:
    """(H, W, 1 or 3) levels from 0 to 255: uint8, or float32 for images that have more than 8 bits.

    Depth becomes log distance, and the x and y of its surface normals about 128. Holes are (0, 128, 128).
    """
    if sensor.kind == "depth":
        return _depth(reading[..., 0], sensor.span, camera)
    if reading.dtype == np.uint8:
        return reading
    low, high = sensor.span
    return np.clip((reading - low) * np.float32(255 / ((high - low) or 1)), 0, 255)


def mirror(encoded: Reading, sensor: Sensor) -> Reading:
    """What else changes when an encoded picture is flipped left to right."""
    if sensor.kind == "depth":
        encoded[..., 1] = np.uint8(255) - encoded[..., 1] + (encoded[..., 1] > 0)
    return encoded


def _depth(metres: NDArray[np.float32], span: tuple[float, float], camera: Camera | None) -> Reading:
    size = size_of(metres)
    far = max(span[1], 1e-3)
    near, far = math.log(min(max(span[0], far / _DEPTH_RANGE), far) / 1.5), math.log(far * 1.5)
    gain = 254 / (far - near)
    logs = cv2.log(cv2.max(metres, math.exp(near)))
    distance = cv2.convertScaleAbs(logs, alpha=gain, beta=1 - near * gain) * (metres > 0)
    # Normals need smoothing, so half the resolution loses nothing and is four times as quick.
    half = (size[0] + 1) // 2, (size[1] + 1) // 2
    normals = _normals(cv2.resize(metres, half, interpolation=cv2.INTER_NEAREST_EXACT), size, camera)
    return cv2.merge([distance, *(cv2.resize(component, size) for component in normals)])


def _normals(metres: Reading, frame: Size, camera: Camera | None) -> list[Reading]:
    """On a plane, inverse depth is linear in the pixel's ray, and its coefficients are the normal."""
    lens = (camera or lens_for(None, frame)).resized(size_of(metres))
    ray_x, ray_y = rays(lens)
    valid = metres > 0
    inverse = cv2.blur(1 / np.maximum(metres, 1e-3) * valid, _WINDOW, borderType=cv2.BORDER_REPLICATE)
    x = cv2.Sobel(inverse, -1, 1, 0, ksize=1, scale=lens.fx / 2, borderType=cv2.BORDER_REPLICATE)
    y = cv2.Sobel(inverse, -1, 0, 1, ksize=1, scale=lens.fy / 2, borderType=cv2.BORDER_REPLICATE)
    length = cv2.magnitude(cv2.magnitude(x, y), inverse - ray_x * x - ray_y * y)
    scale = cv2.erode(valid.view(np.uint8), np.ones((5, 5), np.uint8)) / (length + 1e-9)
    return [cv2.convertScaleAbs(component * scale, alpha=127, beta=128) for component in (x, y)]
