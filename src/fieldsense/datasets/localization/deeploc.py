"""DeepLoc: SPLIT/LeftImages/Image_1.png, poses.txt and labels/. Files pair up by their numbers."""

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from fieldsense.datasets.localization.base import Place, Sequences
from fieldsense.formats.documents import read_text
from fieldsense.geometry.poses import Pose, pose_from_wxyz
from fieldsense.streams.folders import image_files, pair
from fieldsense.streams.sequences import Shot, in_order
from fieldsense.streams.stamps import stamp

_IMAGES = "LeftImages"
_JUMP = 10
"""A step of this many times the usual one leads to another loop."""


class DeepLoc(Place):
    title = "DeepLoc"
    contents = ("train", "test")
    signs = tuple(f"{split}/{_IMAGES}" for split in contents)

    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in self.contents if (self.root / split / _IMAGES).is_dir())

    def sequences(self, split: str, posed: bool) -> Sequences:
        folder = self.root / split
        labels = {stamp(path.stem): {"labels": path} for path in image_files(folder / "labels")}
        frames = pair({"rgb": folder / _IMAGES})
        shots = in_order(split, {name: paths | labels.get(stamp(name), {}) for name, paths in frames.items()})
        if posed and shots:
            poses = _poses(folder / "poses.txt")
            shots = [replace(shot, world_from_camera=poses.get(stamp(shot.name))) for shot in shots]
        # Only for training: in a test, a gap that true poses had found would help the model.
        return {split: _cut_at_jumps(shots) if posed and split == "train" else shots} if shots else {}


def _poses(path: Path) -> dict[Decimal | None, Pose]:
    """From the lines of `name x y z qw qx qy qz`."""
    poses = {}
    for name, *cells in filter(None, map(str.split, read_text(path).replace(",", " ").splitlines())):
        with suppress(ValueError):
            values = np.array(cells, float).reshape(7)
            poses[stamp(name)] = pose_from_wxyz(values[:3], values[3:])
    return poses


def _cut_at_jumps(shots: list[Shot]) -> list[Shot]:
    """Its loops are numbered straight through."""
    poses = (np.full((4, 4), np.nan) if s.world_from_camera is None else s.world_from_camera for s in shots)
    positions = np.array([pose[:3, 3] for pose in poses])
    steps = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1)
    longest = _JUMP * np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    return [replace(s, follows=False) if step > longest else s for s, step in zip(shots, steps, strict=True)]
