"""One scene of Microsoft's 7-Scenes: seq-01/frame-000000.color.png, .depth.png and .pose.txt."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldsense.datasets.localization.base import Place, Sequences
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.geometry.poses import Pose, is_rigid, orthonormal
from fieldsense.streams.folders import pair
from fieldsense.streams.sequences import Shot, in_order

_LISTS = {"train": "TrainSplit.txt", "test": "TestSplit.txt"}
_KINDS = {"color": "rgb", "depth": "depth"}
_COLOR_FOCAL, _DEPTH_FOCAL = 525, 585


class SevenScenes(Place):
    title = "7-Scenes"
    signs = tuple(_LISTS.values())
    contents = ("seq-*",)

    def describe(self) -> dict[str, Any]:
        color, depth = (
            {"fx": focal, "fy": focal, "cx": 320, "cy": 240, "size": (640, 480)}
            for focal in (_COLOR_FOCAL, _DEPTH_FOCAL)
        )
        return {"camera": color, "sensors": {"depth": {"scale": 0.001, "camera": depth}}}

    def splits(self) -> tuple[str, ...]:
        return tuple(split for split, name in _LISTS.items() if (self.root / name).is_file())

    def sequences(self, split: str, posed: bool) -> Sequences:
        found = {}
        for number in re.findall(r"[0-9]+", read_text(self.root / _LISTS[split])):
            folder = self.root / f"seq-{int(number):02d}"
            if not (shots := sequence_in(folder)):
                if (archive := folder.with_suffix(".zip")).is_file():
                    raise InputError(f"{archive} is still zipped. Unzip each sequence where it lies.")
                raise self.lacks(f"frames in {folder.name}, which {_LISTS[split]} names")
            found[folder.name] = [
                replace(shot, world_from_camera=_pose(folder / f"{shot.name}.pose.txt")) if posed else shot
                for shot in shots
            ]
        return found


def sequence_in(folder: Path) -> list[Shot]:
    """Without poses. There is no shot if the folder is none of 7-Scenes'."""
    frames: dict[str, dict[str, Path]] = {}
    for stem, paths in pair({"any": folder}).items():
        name, _, kind = stem.rpartition(".")
        if kind in _KINDS:
            frames.setdefault(name, {})[_KINDS[kind]] = paths["any"]
    return in_order(folder.resolve().name, frames)


def _pose(path: Path) -> Pose | None:
    """Where their tracker failed, the file holds INF."""
    if not path.exists():
        return None
    try:
        pose = np.array(read_text(path).split(), float).reshape(4, 4)
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} should hold a 4x4 matrix. Unpack it again, or remove it.") from None
    if not np.isfinite(pose).all():
        return None
    if not is_rigid(pose):
        raise InputError(f"{path} holds no rotation and position. Unpack it again, or remove it.")
    return orthonormal(pose)
