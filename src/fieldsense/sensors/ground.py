"""Which way is up and where the ground is, from one depth frame."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Reading
from fieldsense.sensors.surfaces import lens_for, normals, rays, thinned

_Floats = NDArray[np.float64]

_USUAL_HEIGHT_M = 1.3
_TOLERANCES = np.sin(np.radians([30, 30, 20, 20, 12, 12, 8, 8, 5, 5, 3, 3]))
_FLOOR_WEIGHT = 4
"""A floor counts for more than a wall, since much that is round or rough looks like a wall by chance."""
_LEAST_SHARE = 0.02
"""So much of what is measured makes a floor. Less may be stray returns."""


class Ground(NamedTuple):
    up: _Floats  # a unit vector in the camera's axes
    height_m: float  # of the camera


def find_ground(depth: Reading, camera: Camera | None) -> Ground:
    """What the frame leaves open comes from `camera.base_from_camera`, or else is level and 1.3 m high.

    Every weight is smooth and nothing is drawn at random, so like frames give like answers.
    """
    mount = np.array(camera.base_from_camera) if camera and camera.base_from_camera else None
    up = np.array([0.0, -1, 0]) if mount is None else mount[2, :3] / np.linalg.norm(mount[2, :3])
    mounted_m = 0.0 if mount is None else max(float(mount[2, 3]), 0.0)
    points, facing = _samples(depth, camera)
    if not len(points):
        return Ground(up, mounted_m or _USUAL_HEIGHT_M)
    up = _up(facing, up)
    # A robot's base is never under the ground, so a surface above it is not the floor.
    return Ground(up, max(_height(points, facing, up, mounted_m or _USUAL_HEIGHT_M), mounted_m))


def _samples(depth: Reading, camera: Camera | None) -> tuple[_Floats, _Floats]:
    """A few thousand (N, 3) points and their normals, clear of holes."""
    step = max(round(np.sqrt(depth.size / 160 / 120)), 1)
    metres, lens = thinned(depth[..., 0], lens_for(camera, size_of(depth)), step)
    metres = np.asarray(cv2.medianBlur(metres, 3))  # keeps planes, and drops stray returns
    x, y = rays(lens)
    planes = [x * metres, y * metres, metres, *normals(metres, lens, 7)]
    kept = cv2.erode((metres > 0).view(np.uint8), np.ones((3, 3), np.uint8))[::2, ::2] > 0
    samples = np.stack([plane[::2, ::2][kept] for plane in planes], 1, dtype=np.float64)
    return samples[:, :3], samples[:, 3:]


def _up(facing: _Floats, expected: _Floats) -> _Floats:
    """Gupta et al. (2013): the direction most nearly along or across the normals, in narrowing rounds."""
    up, lean = expected, 1e-4 * len(facing) * np.outer(expected, expected)
    for tolerance in _TOLERANCES:
        along = np.square(facing @ up)
        weights = _bell(along / tolerance**2) - _FLOOR_WEIGHT * _bell((1 - along) / tolerance**2)
        up = np.linalg.eigh(facing.T * weights @ facing - lean).eigenvectors[:, 0]
    return up * np.copysign(1, up @ expected)


def _height(points: _Floats, facing: _Floats, up: _Floats, usual_m: float) -> float:
    """The drop to the lowest level surface. Where none is in view, the ground is below all that is."""
    drop = -points @ up
    doubt = 0.02 * points[:, 2]  # noise, and a degree of error in `up`
    flat = _bell((1 - facing @ up) / (1 - np.cos(np.radians(25)))) * (drop > 0)
    order = np.argsort(doubt - drop)
    level = float(np.interp(_LEAST_SHARE / 4 * len(drop), flat[order].cumsum(), (drop - doubt)[order]))
    for _ in range(3):
        weights = flat * _bell(np.square((drop - level) / (0.1 + doubt)))
        sure = weights / (0.02 + doubt) ** 2 + 1e-12
        level = float(sure @ drop / sure.sum())
    under = np.mean(drop > level + 0.1 + 2 * doubt)  # as under a table
    trust = min(weights.mean() / _LEAST_SHARE, 1) * np.clip(2 - under / _LEAST_SHARE, 0, 1)
    lowest = np.quantile(drop - doubt, 1 - _LEAST_SHARE)
    return float(trust * level + (1 - trust) * max(lowest, usual_m))


def _bell(squared: _Floats) -> _Floats:
    return np.exp(-np.minimum(squared, 50))
