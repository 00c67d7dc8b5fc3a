"""Trajectories in the TUM format: a line of `stamp tx ty tz qx qy qz qw` for each pose."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.outputs import MARK, write_atomically
from fieldsense.geometry.poses import Pose, pose_from, quat_xyzw

_COLUMNS = "stamp tx ty tz qx qy qz qw"


def write_tum(path: Path, world_from_camera: Mapping[float, Pose]) -> None:
    """Write poses, keyed by their stamps, in order of time."""
    lines = [f"# {_COLUMNS}, camera to world, {MARK}"]
    for stamp, pose in sorted(world_from_camera.items()):
        lines.append(f"{stamp} " + " ".join(f"{value:.9f}" for value in (*pose[:3, 3], *quat_xyzw(pose))))
    write_atomically(path, "\n".join([*lines, ""]).encode())


def read_tum(path: Path) -> dict[Decimal, Pose]:
    """Poses by their stamps, in order of time. Titles and headings may come first."""
    poses: dict[Decimal, Pose] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.partition("#")[0].strip().strip(",;")
        cells = re.split(r"[\s;]+", text.replace(",", "."))  # with decimal commas
        cells = re.split(r"[\s,;]+", text) if "." in text or len(cells) != 8 else cells
        if not text or not (poses or re.match(r"[-+.]?[0-9]", text)):
            _check_heading(path, re.findall(r"\w+", line))
            continue
        try:
            stamp, values = Decimal(cells[0]), np.array(cells[1:], float)
        except (ArithmeticError, ValueError):
            values = np.array([])
        if len(values) != 7 or not (stamp.is_finite() and np.isfinite(values).all()):
            raise InputError(f"{path}, line {number} should hold eight numbers: {_COLUMNS}")
        if abs(np.linalg.norm(values[3:]) - 1) > 0.02:
            raise InputError(
                f"{path}, line {number} does not end in a unit quaternion. The order is: {_COLUMNS}"
            )
        if stamp in poses:
            raise InputError(f"{path}, line {number} repeats the stamp {stamp}. Give each pose its own.")
        poses[stamp] = pose_from(values[:3], values[3:])
    if not poses:
        raise InputError(f"{path} has no pose. Remove it, or write lines of: {_COLUMNS}")
    return dict(sorted(poses.items()))


def _check_heading(path: Path, cells: list[str]) -> None:
    if len(cells) == 8 and cells[4].lower().endswith("w"):
        raise InputError(f"{path} has the quaternion's w first. Give the columns in the order: {_COLUMNS}")
