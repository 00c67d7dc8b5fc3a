"""A pose regressor knows one pinhole camera, its view. Any other's frames are redrawn as it sees them."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import Size, resize, resize_nearest, size_of
from fieldsense.sensors.spec import RGB

_FINER = 1.5
"""Sampling a frame this much finer than the view neither blurs nor aliases it."""


def camera_for(frame: Size, camera: Camera | None) -> Camera:
    """At the frame's size. An unknown camera is taken to be an ordinary one, 53 degrees across."""
    if camera:
        return camera.resized(frame)
    return Camera(fx=max(frame), fy=max(frame), cx=(frame[0] - 1) / 2, cy=(frame[1] - 1) / 2, size=frame)


def pinhole(camera: Camera) -> Camera:
    return Camera(**camera.model_dump(include={"fx", "fy", "cx", "cy", "size"}))


def sampling(camera: Camera, view: Camera) -> Camera:
    """The camera at the size from which its frames are best sampled for the view."""
    assert camera.size
    width, height = camera.size
    across, down = min(_FINER * view.fx / camera.fx, 1), min(_FINER * view.fy / camera.fy, 1)
    return camera.resized((max(round(width * across), 1), max(round(height * down), 1)))


def in_view(rgb: NDArray[np.uint8], camera: Camera | None, view: Camera) -> NDArray[np.uint8]:
    """The network's input."""
    finer = sampling(camera_for(size_of(rgb), camera), view)
    assert finer.size
    return redrawn(resize(rgb, RGB, finer.size), finer, view)


def redrawn(pixels: NDArray[Any], camera: Camera, view: Camera, unseen: int | None = None) -> NDArray[Any]:
    """As the pinhole `view` sees them. Labels and depth, never blended, name their `unseen` value."""
    if camera == view:
        return pixels
    if unseen is None:
        return cv2.remap(pixels, *_lookup(camera, view), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.remap(pixels, *_lookup(camera, view), cv2.INTER_NEAREST, borderValue=[unseen])


def in_frame(
    labels: NDArray[np.uint8], view: Camera, camera: Camera | None, frame: Size
) -> NDArray[np.uint8]:
    """The view's labels at their places in the frame. What lies outside the view is unknown."""
    lookup = _way_back(sampling(camera_for(frame, camera), view), view)
    return resize_nearest(cv2.remap(labels, *lookup, cv2.INTER_NEAREST, borderValue=[UNKNOWN]), frame)


@lru_cache(maxsize=8)
def _lookup(camera: Camera, view: Camera) -> tuple[Any, Any]:
    assert view.size
    return cv2.initUndistortRectifyMap(
        camera.matrix, camera.coefficients, np.eye(3), view.matrix, view.size, cv2.CV_32FC1
    )


@lru_cache(maxsize=8)
def _way_back(camera: Camera, view: Camera) -> tuple[Any, Any]:
    assert camera.size
    width, height = camera.size
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2).astype(np.float32)
    places = cv2.undistortPoints(pixels.reshape(-1, 1, 2), camera.matrix, camera.coefficients, P=view.matrix)
    return cv2.split(places.reshape(height, width, 2))  # type: ignore[return-value]
