"""The flow that the camera's own motion causes. Points are (..., 2) pixels of the current frame."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose

Points = NDArray[np.float32]
Matrix = NDArray[np.float64]

_LEAST_POINTS = 30
_TRIALS = 100


def ego_flow(
    points: Points, depth_m: NDArray[np.float32], camera: Camera, previous_from_current: Pose
) -> Points:
    """From each point to where it was in the previous frame, had it stood still. Depth 0 is taken as far.

    This is the thesis's Eq. 6.5, divided by its third component and less the point itself.
    """
    matrix = camera.matrix
    turn = matrix @ previous_from_current[:3, :3] @ np.linalg.inv(matrix)
    nearness = cv2.divide(1.0, np.where(depth_m > 0, depth_m, np.float32(np.inf)).reshape(*points.shape[:2]))
    both = np.column_stack([turn[:, :2], matrix @ previous_from_current[:3, 3], turn[:, 2]])
    seen = cv2.transform(cv2.merge([points, nearness]), both)
    return _divided(seen) - points


def plane_flow(points: Points, homography: Matrix) -> Points:
    return _divided(cv2.transform(points, homography)) - points


def _divided(seen: NDArray[Any]) -> Points:
    """What was behind the camera lands far outside the frame."""
    x, y, w = cv2.split(seen)
    w = np.maximum(w, 1e-3)
    return np.asarray(cv2.merge([cv2.divide(x, w), cv2.divide(y, w)]), np.float32)


def epipolar_distance(points: Points, before: Points, fundamental: Matrix) -> NDArray[np.float32]:
    """How far each of `before` lies from every place that a still point could have had, at any depth."""
    a, b, c = cv2.split(cv2.transform(points, fundamental / (np.abs(fundamental).max() or 1)))
    return np.abs(a * before[..., 0] + b * before[..., 1] + c) / (cv2.magnitude(a, b) + np.float32(1e-12))


def fundamental_of(camera: Camera, previous_from_current: Pose) -> Matrix:
    inverse = np.linalg.inv(camera.matrix)
    return (
        inverse.T
        @ np.cross(np.eye(3), previous_from_current[:3, 3])
        @ previous_from_current[:3, :3]
        @ inverse
    )


def fit_homography(points: Points, before: Points) -> Matrix:
    """That of most of these (N, 2) matches: the camera's turn, or its motion over one plane."""
    found = (
        cv2.findHomography(points, before, cv2.LMEDS, maxIters=_TRIALS)[0]
        if len(points) > _LEAST_POINTS
        else None
    )
    return np.eye(3) if found is None else np.asarray(found, np.float64)


def fit_fundamental(points: Points, before: Points) -> Matrix:
    """Zeros if none fits."""
    if len(points) <= _LEAST_POINTS:
        return np.zeros((3, 3))
    found = cv2.findFundamentalMat(points, before, cv2.FM_LMEDS, 1, 0.99, _TRIALS)[0]
    return np.zeros((3, 3)) if found is None else np.asarray(found[:3], np.float64)


def fit_pose(points: Points, before: Points, depth_m: NDArray[np.float32], camera: Camera) -> Pose | None:
    """`previous_from_current` from (N, 2) matches and their depths, by most of them."""
    known = depth_m > 0
    if known.sum() < _LEAST_POINTS:
        return None
    rays = np.insert(points[known], 2, 1, axis=1) @ np.linalg.inv(camera.matrix).T
    found, turn, shift, _ = cv2.solvePnPRansac(
        rays * depth_m[known, None],
        before[known].astype(float),
        camera.matrix,
        None,
        None,
        None,
        False,
        _TRIALS,
        1.0,
    )
    if not found:
        return None
    return np.vstack([np.hstack([cv2.Rodrigues(turn)[0], shift]), [0, 0, 0, 1]])
