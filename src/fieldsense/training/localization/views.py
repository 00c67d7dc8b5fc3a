"""New views of the training frames, with exact poses. The frames alone would be learnt by rote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.sensors.holes import fill_holes

_COARSE = 2
"""Depth is carried to a new view at one point in this many, each way."""
_HIDDEN = 0.9
"""A surface is hidden from a frame that has another at less than this share of its distance."""
_NEAREST_M = 1e-3


@dataclass(frozen=True, eq=False)
class Source:
    """A posed frame of a pinhole camera. Its (H, W) depth, if it has any, has no holes."""

    rgb: NDArray[np.uint8]
    camera: Camera
    world_from_camera: Pose
    depth_m: NDArray[np.float32] | None = None
    labels: NDArray[np.uint8] | None = None

    @cached_property
    def points(self) -> NDArray[np.float32]:
        """(4, M) homogeneous pixels, each times its depth."""
        assert self.depth_m is not None
        every = _lifted(self.depth_m).reshape(4, *self.depth_m.shape)
        return every[:, ::_COARSE, ::_COARSE].reshape(4, -1)


class View(NamedTuple):
    """What no source saw has unknown labels and a depth of 0, as has all of a source without depth."""

    rgb: NDArray[np.uint8]
    seen: NDArray[np.bool_]
    depth_m: NDArray[np.float32]
    labels: NDArray[np.uint8]


def render(sources: Sequence[Source], camera: Camera, world_from_camera: Pose) -> View:
    """What a pinhole camera would see. Each pixel comes from the first source that has it in sight.

    If the first has no depth, it is the only one used, and the camera must stand where it stood.
    """
    assert camera.size
    solid = sources[0].depth_m is not None
    sources = [one for one in sources if one.depth_m is not None] if solid else sources[:1]
    shape = camera.size[::-1]
    depth_m = _depth(sources, camera, world_from_camera) if solid else np.ones(shape, np.float32)
    points, best = _lifted(depth_m), np.zeros(shape, np.uint8)
    rgb, labels = np.zeros((*shape, 3), np.uint8), np.full(shape, UNKNOWN, np.uint8)
    for source in sources:
        carry = _carry(camera, world_from_camera, source.camera, source.world_from_camera)
        u, v, z = (plane.reshape(shape) for plane in _projected(carry, points))
        height, width = source.rgb.shape[:2]
        inside = (np.abs(u - (width - 1) / 2) < width / 2) & (np.abs(v - (height - 1) / 2) < height / 2)
        merit = inside.astype(np.uint8)
        if source.depth_m is not None:  # what hides a surface stands in for it, until another source sees it
            merit += inside & (cv2.remap(source.depth_m, u, v, cv2.INTER_NEAREST) > _HIDDEN * z)
        better = (merit > best).view(np.uint8)
        cv2.copyTo(
            cv2.remap(source.rgb, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), better, rgb
        )
        if source.labels is not None:
            cv2.copyTo(
                cv2.remap(source.labels, u, v, cv2.INTER_NEAREST, borderValue=[UNKNOWN]), better, labels
            )
        best = np.maximum(best, merit)
        if best.min() == 1 + solid:
            break
    return View(rgb, best > 0, depth_m * (best > 0) * np.float32(solid), labels)


def _depth(sources: Sequence[Source], camera: Camera, pose: Pose) -> NDArray[np.float32]:
    """That of the nearest of the sources' points in each direction."""
    assert camera.size
    width, height = (side // _COARSE for side in camera.size)
    coarse, nearest = camera.resized((width, height)), np.full((height + 2, width + 2), np.inf, np.float32)
    for source in sources:
        u, v, z = _projected(_carry(source.camera, source.world_from_camera, coarse, pose), source.points)
        cells = (v + 1.5).clip(0, height + 1).astype(np.intp) * (width + 2) + (u + 1.5).clip(
            0, width + 1
        ).astype(np.intp)
        np.minimum.at(nearest.reshape(-1), cells, z)  # the margin takes what is out of sight
    filled = fill_holes(np.nan_to_num(nearest[1:-1, 1:-1, None], posinf=0))[..., 0]
    # Blended, or each edge would show the coarse grid's steps.
    return np.asarray(cv2.resize(cv2.medianBlur(filled, 3), camera.size), np.float32)


def _carry(camera: Camera, pose: Pose, other: Camera, other_pose: Pose) -> NDArray[np.float32]:
    """The (3, 4) matrix that takes one camera's lifted pixels to another's."""
    moved = other.matrix @ np.linalg.solve(other_pose, pose)[:3]
    moved[:, :3] = moved[:, :3] @ np.linalg.inv(camera.matrix)
    return moved.astype(np.float32)


def _projected(carry: NDArray[np.float32], points: NDArray[np.float32]) -> tuple[Any, Any, Any]:
    """Columns, rows and depths. What is behind the camera lands outside its frame."""
    x, y, z = carry @ points
    ahead = np.maximum(z, _NEAREST_M)
    return np.where(z > _NEAREST_M, x / ahead, -9), y / ahead, z


def _lifted(depth_m: NDArray[np.float32]) -> NDArray[np.float32]:
    points = _pixels(*depth_m.shape).copy()
    points[:3] *= depth_m.reshape(-1)
    return points


@lru_cache(maxsize=8)
def _pixels(height: int, width: int) -> NDArray[np.float32]:
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    return np.stack([columns, rows, *np.ones((2, height * width), np.float32)])
