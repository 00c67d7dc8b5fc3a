"""Trajectories, a pose a line: TUM's `stamp tx ty tz qx qy qz qw`, or KITTI's 3x4 matrix row by row."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.outputs import MARK, write_atomically
from fieldsense.geometry.conventions import OURS, Convention
from fieldsense.geometry.poses import Pose, is_rigid, orthonormal, pose_from, quat_xyzw

Stamp = TypeVar("Stamp", bound=Decimal | float)

_COLUMNS = "stamp tx ty tz qx qy qz qw"
_TUM, _KITTI, _INDEXED = 8, 12, 13
_ROWS = {
    _TUM: f"eight numbers: {_COLUMNS}",
    _KITTI: "twelve numbers: a 3x4 matrix, row by row",
    _INDEXED: "thirteen numbers: the frame's, and a 3x4 matrix, row by row",
}

_NUMBER = r"[-+]?[.,]?[0-9][.,0-9]*([eE][-+]?[0-9]+)?"


class Trajectory(NamedTuple):
    """Poses by their stamps, in order of time. Rows that have no stamp are counted from 0."""

    poses: dict[Decimal, Pose]
    stamped: bool


def write_tum(path: Path, world_from_camera: Mapping[Stamp, Pose], meaning: str = "camera to world") -> None:
    """Write poses, keyed by their stamps, in order of time."""
    lines = [f"# {_COLUMNS}, {meaning}, {MARK}"]
    for stamp in sorted(world_from_camera):
        pose = world_from_camera[stamp]
        lines.append(f"{_stamp_text(stamp)} {_text([*pose[:3, 3], *quat_xyzw(pose)])}")
    write_atomically(path, "\n".join([*lines, ""]).encode())


def write_kitti(path: Path, world_from_camera: Mapping[Stamp, Pose]) -> None:
    """Each row begins with its stamp, unless these count from 0. KITTI's tools allow no heading."""
    rows = sorted(world_from_camera.items())
    counted = all(stamp == count for count, (stamp, _) in enumerate(rows))
    lines = (f"{_stamp_text(stamp)} " * (not counted) + f"{_text(pose[:3].flat)}\n" for stamp, pose in rows)
    write_atomically(path, "".join(lines).encode())


def read_tum(path: Path) -> dict[Decimal, Pose]:
    """The poses of a file that has stamps."""
    poses, stamped = read_trajectory(path)
    if not stamped:
        raise InputError(f"{path} has no stamps. Its lines should hold {_ROWS[_TUM]}")
    return poses


def read_trajectory(path: Path, convention: Convention = OURS) -> Trajectory:
    """Either format, as its first row tells. Titles and headings may come first."""
    poses: dict[Decimal, Pose] = {}
    width = 0
    for place, cells in _rows(path, convention):
        width = width or (len(cells) if len(cells) in _ROWS else 0)
        try:
            stamp = Decimal(len(poses) if width == _KITTI else cells[0])
            values = np.array(cells[width != _KITTI :], float)
            whole = len(cells) == width and stamp.is_finite() and not np.isinf(values).any()
        except (ArithmeticError, ValueError):
            whole = False
        if not whole:
            wanted = _ROWS.get(width, f"{_ROWS[_TUM]}, or else {_ROWS[_KITTI]}")
            raise InputError(f"{place} should hold {wanted}")
        if np.isnan(values).any():  # as trackers write a frame that they lost
            if width == _KITTI:
                raise InputError(
                    f"{place} has no pose. Remove it, and begin each row with its frame's number."
                )
            continue
        pose = convention.read(_pose(place, values))
        if not np.array_equal(poses.setdefault(stamp, pose), pose):
            raise InputError(f"{place} repeats the stamp {stamp}. Give each pose its own.")
    if not poses:
        raise InputError(f"{path} has no pose. Remove it, or write lines of: {_COLUMNS}")
    return Trajectory(dict(sorted(poses.items())), width != _KITTI)


def _rows(path: Path, convention: Convention) -> Iterator[tuple[str, list[str]]]:
    begun = False
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.partition("#")[0].replace('"', "").strip().strip(",;")
        cells = re.split(r"[\s;]+", text.replace(",", "."))  # with decimal commas
        if "." in text or len(cells) not in _ROWS or re.search(r",\s", text):
            cells = re.split(r"[\s,;]+", text)
        if text and (begun := begun or bool(re.fullmatch(_NUMBER, cells[0]))):
            yield f"{path}, line {number}", cells
        elif convention.quaternion == "xyzw":
            _check_heading(path, re.findall(r"\w+", line))


def _check_heading(path: Path, cells: list[str]) -> None:
    places = [i for i, cell in enumerate(cells) if re.fullmatch(r"(?i)(.*_)?(q|r|rot|quat)?w", cell)]
    if len(cells) == _TUM and places == [4]:
        if cells[1].lower().startswith("q"):
            raise InputError(f"{path} has the quaternion first. Give the columns in the order {_COLUMNS}")
        raise InputError(
            f"{path} has the quaternion's w first. Give the columns in the order {_COLUMNS}, or add "
            f"`{Convention(quaternion='wxyz').line}` to dataset.yaml."
        )


def _pose(place: str, values: NDArray[np.float64]) -> Pose:
    if len(values) == _KITTI:
        if not is_rigid(pose := np.vstack([values.reshape(3, 4), [0, 0, 0, 1]])):
            raise InputError(f"{place} holds no rotation. Each row is three of its numbers, then a position.")
        return orthonormal(pose)
    if abs(np.linalg.norm(values[3:]) - 1) > 0.02:
        raise InputError(f"{place} does not end in a unit quaternion. The order is: {_COLUMNS}")
    return pose_from(values[:3], values[3:])


def _stamp_text(stamp: Decimal | float) -> str:
    return f"{stamp:f}" if isinstance(stamp, Decimal) else str(stamp).removesuffix(".0")


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value:.9f}" for value in values)
