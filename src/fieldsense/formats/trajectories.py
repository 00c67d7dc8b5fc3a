"""Trajectories in the TUM format: a line of `stamp tx ty tz qx qy qz qw` for each pose."""

from collections.abc import Mapping
from pathlib import Path

from fieldsense.formats.outputs import MARK, write_atomically
from fieldsense.geometry.poses import Pose, quat_xyzw


def write_tum(path: Path, world_from_camera: Mapping[float, Pose]) -> None:
    """Write poses, keyed by their stamps, in order of time."""
    lines = [f"# stamp tx ty tz qx qy qz qw, camera to world, {MARK}"]
    for stamp, pose in sorted(world_from_camera.items()):
        lines.append(f"{stamp} " + " ".join(f"{value:.9f}" for value in (*pose[:3, 3], *quat_xyzw(pose))))
    write_atomically(path, "\n".join([*lines, ""]).encode())
