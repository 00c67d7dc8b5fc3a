"""Bringing the readings of one frame onto one grid. Sizes are (width, height)."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import Size, resize, same_shape, size_of, size_text
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.sensors.warp import check_shapes, warp


def align(
    readings: Mapping[str, Reading],
    sensors: Sequence[Sensor],
    camera: Camera | None,
    size: Size | None = None,
) -> dict[str, Reading]:
    """The readings as the main `camera` sees them, at `size` or else at `grid_size`.

    A reading that is already there is returned itself, not a copy.
    """
    grid = grid_size(readings, sensors, camera)
    aligned = {}
    for sensor in (sensor for sensor in sensors if sensor.name in readings):
        reading = readings[sensor.name]
        if sensor.registration:
            reading = warp(reading, sensor, sensor.registration, size or grid)
        elif sensor.camera and camera:
            own = sensor.camera.resized(size_of(reading))
            reading = _reproject(reading, sensor, own, camera.resized(grid))
        aligned[sensor.name] = resize(reading, sensor, size or grid)
    return aligned


def grid_size(readings: Mapping[str, Reading], sensors: Sequence[Sensor], camera: Camera | None) -> Size:
    """The size of the first sensor present. Refuses readings that cannot be brought to it.

    If that sensor has a camera of its own, with another shape of frame, it is the main camera's size.
    If it is registered, it is the size of the camera that it was registered to.
    """
    present = [(sensor, size_of(readings[sensor.name])) for sensor in sensors if sensor.name in readings]
    if not present:
        raise InputError(f"No reading was given. Give at least one of: {', '.join(s.name for s in sensors)}.")
    reference, grid = present[0]
    if reference.registration:
        grid = reference.registration.reference_size
    elif reference.camera and camera and camera.size and not same_shape(grid, camera.size):
        grid = camera.size
    for sensor, size in present:
        if sensor.registration:
            check_shapes(sensor.name, size, grid, sensor.registration)
        elif sensor.camera is None:
            if not same_shape(size, grid):
                raise InputError(
                    f"{sensor.name} is {size_text(size)} and {reference.name} is {size_text(grid)}: another "
                    f"shape of frame. Use `fieldsense prepare --register {sensor.name}`, or give it a "
                    "camera of its own: "
                    f"sensors: {{{sensor.name}: {{camera: {{fx: ..., fy: ..., cx: ..., cy: ...}}}}}}"
                )
        elif camera is None:
            raise InputError(f"{sensor.name} has a camera of its own. Give the main camera too.")
        else:
            check_calibration(sensor.name, size, sensor.camera)
            check_calibration(reference.name, grid, camera)
    return grid


def check_calibration(name: str, size: Size, camera: Camera) -> None:
    if camera.size and not same_shape(size, camera.size):
        raise InputError(
            f"{name} is {size_text(size)}, but its camera is calibrated for {size_text(camera.size)}. "
            "Give frames of that shape, or correct the camera's size."
        )


def _reproject(reading: Reading, sensor: Sensor, source: Camera, target: Camera) -> Reading:
    if source == target:
        return reading
    lookup, unseen = _lookup(source, target)
    depth = sensor.kind == "depth"
    interpolation = cv2.INTER_NEAREST if depth else cv2.INTER_LINEAR
    mapped = cv2.remap(reading, lookup[0], lookup[1], interpolation, borderMode=cv2.BORDER_REPLICATE)
    mapped[unseen] = 0 if depth else sensor.span[0]
    return mapped.reshape(*unseen.shape, -1)


@lru_cache(maxsize=8)
def _lookup(source: Camera, target: Camera) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """For each target pixel, the (2, H, W) source pixel on the same ray, and whether that is out of view."""
    assert source.size
    assert target.size
    pixels = np.indices(target.size, np.float32).T
    rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), target.matrix, target.coefficients)
    rays = np.dstack([rays.reshape(pixels.shape), np.ones(pixels.shape[:2])])
    if any(source.distortion):
        # A row at a time, since OpenCV also returns a large Jacobian.
        lens = np.zeros(3), np.zeros(3), source.matrix, source.coefficients
        points = np.stack([cv2.projectPoints(row, *lens)[0].reshape(-1, 2) for row in rays])
    else:
        points = rays @ source.matrix[:2].T
    unseen = ((points < -0.5) | (points > np.subtract(source.size, 0.5))).any(axis=2)
    return np.ascontiguousarray(points.transpose(2, 0, 1), np.float32), np.asarray(unseen)
