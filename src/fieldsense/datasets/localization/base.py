"""What the public data sets for localisation share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.localization.blocks import inner_blocks
from fieldsense.datasets.unpacked import Unpacked
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.streams.sequences import Shot, in_order, runs_of, selected
from fieldsense.streams.stamps import order

Sequences = dict[str, list[Shot]]

_TEST_SHARE = 0.2


class Place(Unpacked):
    task = "localization"

    @classmethod
    def recognises(cls, root: Path) -> bool:
        """One that has been put in our own layout is ours."""
        ours = (path for split in SPLITS for at in ("rgb", "*/rgb") for path in root.glob(f"{split}/{at}"))
        return super().recognises(root) and not any(ours)

    def describe(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def splits(self) -> tuple[str, ...]: ...

    @abstractmethod
    def sequences(self, split: str, posed: bool) -> Sequences:
        """Unless `posed`, no shot has a pose, and no file is opened that holds only poses."""

    def everything(self) -> list[Shot]:
        """The shots of all splits, without poses."""
        found = (self.sequences(split, posed=False) for split in self.splits())
        return [shot for sequences in found for shots in sequences.values() for shot in shots]


class Unsplit(Place):
    """Published with no splits. Blocks of its frames are the test split, unless `all` are to train."""

    variants = ("blocks", "all")

    @abstractmethod
    def shots(self, posed: bool) -> list[Shot]:
        """The same frames, `posed` or not."""

    def splits(self) -> tuple[str, ...]:
        return ("train",) if self.variant == "all" else ("train", "test")

    def sequences(self, split: str, posed: bool) -> Sequences:
        shots = self.shots(posed)
        test = set() if self.variant == "all" else inner_blocks(runs_of(shots), _TEST_SHARE)
        return by_sequence(selected(shots, lambda shot: (shot in test) == (split == "test")))

    def everything(self) -> list[Shot]:
        return self.shots(posed=False)


def listed(
    top: Path, name: str, views: Mapping[Path, tuple[Pose | None, Camera | None]], posed: bool
) -> list[Shot]:
    """From each image's pose and camera. Each folder is a sequence, and `name` is that of `top`."""
    sequences: dict[str, dict[str, dict[str, Path]]] = {}
    for path in sorted(views):
        sequence = "-".join(path.parent.parts[len(top.parts) :]) or name
        other = sequences.setdefault(sequence, {}).setdefault(path.stem, {"rgb": path})["rgb"]
        if other != path:
            raise InputError(f"{other} and {path} are both frame {path.stem}. Remove one.")
    return [
        replace(shot, world_from_camera=pose if posed else None, camera=camera)
        for sequence in sorted(sequences, key=order)
        for shot in in_order(sequence, sequences[sequence])
        for pose, camera in [views[shot.paths["rgb"]]]
    ]


def by_sequence(shots: list[Shot]) -> Sequences:
    sequences: Sequences = {}
    for shot in shots:
        sequences.setdefault(shot.sequence, []).append(shot)
    return sequences
