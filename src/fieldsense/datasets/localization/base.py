"""What the public data sets for localisation share."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.localization.blocks import inner_blocks
from fieldsense.datasets.unpacked import Unpacked
from fieldsense.streams.sequences import Shot, runs_of, selected

Sequences = dict[str, list[Shot]]

_TEST_SHARE = 0.2


class Place(Unpacked):
    task = "localization"

    @classmethod
    def recognises(cls, root: Path) -> bool:
        """One that has been put in our own layout is ours."""
        return super().recognises(root) and not any(any(root.glob(f"{split}/*/rgb")) for split in SPLITS)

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


def by_sequence(shots: list[Shot]) -> Sequences:
    sequences: Sequences = {}
    for shot in shots:
        sequences.setdefault(shot.sequence, []).append(shot)
    return sequences
