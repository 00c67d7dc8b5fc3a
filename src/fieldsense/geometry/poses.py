"""Rigid poses as (4, 4) matrices: camera to world, OpenCV axes (x right, y down, z ahead), metres."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Pose = NDArray[np.float64]


def mounted_pose(position: ArrayLike, yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Pose:
    """`world_from_camera` in a world whose z is up.

    At zero the camera looks along x. As in REP 103, positive radians turn it left, tip it down and lean it
    to the right.
    """
    ahead = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), -np.sin(pitch)])
    level = np.array([np.sin(yaw), -np.cos(yaw), 0.0])
    right = np.cos(roll) * level + np.sin(roll) * np.cross(ahead, level)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(ahead, right), ahead, np.asarray(position)])
    return pose


def quat_xyzw(pose: Pose) -> NDArray[np.float64]:
    """The pose's rotation as a unit quaternion with w >= 0."""
    r = pose[:3, :3]
    # This is 4 q qT. Its row with the largest diagonal entry is stable even at half a turn.
    outer = np.empty((4, 4))
    outer[:3, :3] = r + r.T + (1 - r.trace()) * np.eye(3)
    outer[3] = outer[:, 3] = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1], 1 + r.trace()
    row = outer[outer.diagonal().argmax()]
    return row / np.copysign(np.linalg.norm(row), row[3])


def pose_from(position: ArrayLike, quat_xyzw: ArrayLike) -> Pose:
    *vector, w = np.divide(quat_xyzw, np.linalg.norm(np.asarray(quat_xyzw)))
    cross = np.cross(np.eye(3), vector)
    pose = np.eye(4)
    pose[:3] = np.column_stack([np.eye(3) + 2 * cross @ (w * np.eye(3) + cross), np.asarray(position)])
    return pose


def pose_from_wxyz(position: ArrayLike, quat_wxyz: ArrayLike) -> Pose:
    """Raises ValueError if the numbers are no pose, as those from a file may be."""
    if not (np.isfinite(position).all() and 0.5 < np.linalg.norm(np.asarray(quat_wxyz)) < 2):
        raise ValueError("not a position and a unit quaternion")
    return pose_from(position, np.roll(quat_wxyz, -1))


def between(first: Pose, second: Pose, share: float) -> Pose:
    """On the way from one to a nearby other."""
    a, b = quat_xyzw(first), quat_xyzw(second)
    position = (1 - share) * first[:3, 3] + share * second[:3, 3]
    return pose_from(position, (1 - share) * a + share * np.copysign(1, a @ b) * b)


def is_rigid(pose: Pose) -> bool:
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        return False
    turn = pose[:3, :3]
    upright = np.allclose(turn @ turn.T, np.eye(3), atol=0.01) and np.linalg.det(turn) > 0
    return bool(upright and np.allclose(pose[3], [0, 0, 0, 1]))


def inverse(poses: Pose) -> Pose:
    """Of (..., 4, 4) rigid poses. One that is NaN stays so."""
    inverted = poses.astype(np.float64)
    inverted[..., :3, :3] = back = poses[..., :3, :3].swapaxes(-1, -2)
    inverted[..., :3, 3:] = -back @ poses[..., :3, 3:]
    return inverted


def orthonormal(pose: Pose) -> Pose:
    """With the rotation that is nearest to one whose digits were rounded, or have drifted."""
    left, _, right = np.linalg.svd(pose[:3, :3])
    exact = np.eye(4)
    exact[:3] = np.column_stack([left @ right, pose[:3, 3]])
    return exact
