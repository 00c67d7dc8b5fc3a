"""A textured corner of a room, whose pictures and depth follow from the pose in closed form."""

from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from tiny import save
from tiny_places import quaternion, row, write

from fieldsense import Camera

CAMERA = Camera(fx=150, fy=150, cx=95.5, cy=71.5, size=(192, 144))
QUICK_MAP = {"pretrained": False, "device": "cpu", "check_frames": 2, "network": {"encoder": "test_resnet"}}
_WALLS = (0, 2.0), (1, 1.0), (2, 3.0)
"""The axis that each is square to, and where it crosses that."""


@cache
def _textures(room):
    rng = np.random.default_rng(room)
    layers = (
        cv2.resize(rng.normal(0, 30, (n, n, 3)), (1024, 1024), interpolation=cv2.INTER_CUBIC)
        for n in (16, 48, 96)
    )
    return (128 + sum(layers)).clip(0, 255).astype(np.uint8)


def view(pose, camera=CAMERA, room=0):
    """The frame, and its depth in metres."""
    width, height = camera.size
    pixels = np.indices(camera.size, float).T.reshape(-1, 2)
    rays = np.column_stack([camera.rays(pixels), np.ones(len(pixels))]) @ pose[:3, :3].T
    depths = np.array([(at - pose[axis, 3]) / rays[:, axis].clip(1e-6) for axis, at in _WALLS])
    wall, depth_m = depths.argmin(axis=0), depths.min(axis=0)
    points = pose[:3, 3] + rays * depth_m[:, None]
    along = np.take_along_axis(points, np.array([[1, 2], [0, 2], [0, 1]])[wall], axis=1)
    places = (110 * along + 512).astype(np.float32).reshape(height, width, 2)
    walls = [cv2.remap(_textures(room)[..., i], places, None, cv2.INTER_LINEAR) for i in range(3)]
    return np.choose(wall.reshape(height, width), walls)[..., None].repeat(3, axis=2), depth_m.reshape(
        height, width
    )


def pose_at(time, aside=0.0):
    """From 0 to 1 the camera slides 1.2 m, turning and rocking."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(
        [-0.1 + 0.1 * np.sin(7 * time), 0.6 - 0.5 * time, 0.1 * np.cos(5 * time)]
    ).as_matrix()
    pose[:3, 3] = 1.2 * time - 0.6, aside, 0.2 * np.sin(4 * time) + aside
    return pose


def write_poses(folder, poses):
    write(
        folder / "poses.txt", "".join(row(i, pose[:3, 3], quaternion(pose)) for i, pose in enumerate(poses))
    )


PASSES = {
    "train/a": [pose_at(time) for time in np.linspace(0, 1, 22)],
    "train/b": [pose_at(time, 0.15) for time in np.linspace(0, 1, 8)],
    "test/c": [pose_at(time, 0.07) for time in np.linspace(0.2, 0.6, 10)],
}


def make_passes(root):
    for name, poses in PASSES.items():
        write_poses(root / name, poses)
        for count, pose in enumerate(poses):
            rgb, depth_m = view(pose)
            save(root / name / f"rgb/{count:03d}.png", rgb, compress_level=1)
            save(
                root / name / f"depth/{count:03d}.png",
                np.rint(1000 * depth_m).astype(np.uint16),
                compress_level=1,
            )
    camera = "camera: {fx: 150, fy: 150, cx: 95.5, cy: 71.5}"
    write(root / "dataset.yaml", f"task: localization\nsensors: {{depth: {{scale: 0.001}}}}\n{camera}\n")
    return root
