"""A motion data set on disk: SPLIT/SEQUENCE/rgb and motion, or a public layout."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.motion.public import Davis
from fieldsense.datasets.probing import spread
from fieldsense.datasets.segmentation import check_mask
from fieldsense.datasets.sequences import SequenceData
from fieldsense.errors import InputError
from fieldsense.formats.images import decode
from fieldsense.formats.masks import UNKNOWN, read_mask
from fieldsense.formats.orientation import Decoded, turn_together
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.sequences import TRIPLE, Shot, find_sequences, shots

Mask = NDArray[np.uint8]

_TRIPLE_MEANINGS = {0: UNKNOWN, 1: 0, 2: 1, 3: 0}
_VAL_SHARE, _MANY_SEQUENCES = 0.08, 20


class MotionData(SequenceData):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path, "motion")
        self._davis = public if isinstance(public := self.description.public, Davis) else None
        self._places = {split: self.root / split for split in SPLITS if (self.root / split).is_dir()}
        if (self.root / TRIPLE["rgb"]).is_dir():
            self._places["train"] = self.root
        self.splits = ("train", "test") if self._davis else tuple(s for s in SPLITS if s in self._places)
        if not self.splits:
            raise InputError(
                f"{self.root} has no train folder. Put frames in train/SEQUENCE/rgb/ and masks in motion/."
            )

    def runs(self, split: str) -> list[list[Shot]]:
        """The unbroken runs of frames that have any mask of motion."""
        self._check_split(split)
        runs = self._runs(
            shots(name, at, folders, self.description.poses)
            for name, (at, folders) in self._sequences(split).items()
            if not at.is_file()
        )
        return [run for run in runs if any("motion" in shot.paths for shot in run)]

    def unlabelled(self, split: str, runs: Sequence[Sequence[Shot]]) -> list[str]:
        """The sequences that `runs` left out."""
        return sorted(self._sequences(split).keys() - {run[0].sequence for run in runs})

    def _sequences(self, split: str) -> dict[str, tuple[Path, dict[str, Path] | None]]:
        every: dict[str, tuple[Path, dict[str, Path] | None]]
        if self._davis:
            every = {name: (at["rgb"], at) for name, at in self._davis.sequences(split).items()}
        else:
            every = {name: (at, None) for name, at in find_sequences(self._places[split]).items()}
        return {name: where for name, where in every.items() if name not in self.description.exclude}

    def labelled_runs(self, split: str) -> list[list[Shot]]:
        if runs := self.runs(split):
            return runs
        raise InputError(
            f"{self.root / split} has no labelled frame. Put frames in SEQUENCE/rgb/ and masks in motion/."
        )

    def masks(self, shot: Shot) -> tuple[Mask, Mask | None]:
        """Motion as 0, 1 or 255, and the class positions if there are any. Each has its stored size."""
        photo, motion = decode(shot.paths["rgb"]), read_mask(shot.paths["motion"])
        files = {
            "rgb": photo,
            "motion": motion._replace(pixels=self._motion(motion, "residual" in shot.paths)),
        }
        if "labels" in shot.paths:
            labels = read_mask(shot.paths["labels"])
            files["labels"] = labels._replace(pixels=self._table.positions(labels))
        pixels = turn_together(files, self.description.exif)
        for kind in files.keys() - {"rgb"}:
            check_mask(files[kind].path, pixels[kind], size_of(pixels["rgb"]))
        return pixels["motion"], pixels.get("labels")

    def _motion(self, mask: Decoded, triple: bool) -> Mask:
        values = mask.pixels[..., 0]
        if self._davis:  # 2016 marks its object with 255, and 2017 numbers them in a palette
            return np.where((values == UNKNOWN) & (mask.palette is not None), UNKNOWN, values > 0).astype(
                np.uint8
            )
        meanings = (
            _TRIPLE_MEANINGS
            if triple
            else {0: 0, UNKNOWN: UNKNOWN} | dict.fromkeys(self.description.moving, 1)
        )
        present = np.flatnonzero(np.bincount(values.ravel().clip(0, 2**16 - 1))).tolist()
        if mask.pixels.shape[2] > 1 or (odd := [value for value in present if value not in meanings]):
            found = "colours" if mask.pixels.shape[2] > 1 else f"the value {odd[0]}"
            raise InputError(
                f"{mask.path} holds {found}, where 0 is static, 1 moving and 255 unknown. Or list "
                f"the values that move in {self.description.path}, as in `moving: [1, 2]`."
            )
        return np.array([meanings.get(value, 0) for value in range(present[-1] + 1)], np.uint8)[values]

    def motion_fault(self, split: str, counts: NDArray[np.int64]) -> str | None:
        """Why masks, counted by value, can only have been misread."""
        if counts[1] or not (counts[UNKNOWN] or split == "train"):
            return None
        remedy = f"If 255 is, write `moving: 255` in {self.description.path}." * bool(counts[UNKNOWN])
        return f"No pixel in {self.root / split} is moving. {remedy or 'Mark such pixels with 1.'}"


def set_aside(runs: Sequence[Sequence[Shot]]) -> set[Shot]:
    """The shots that validate: whole runs, or among few runs the end of each, so that every scene trains."""
    labelled = [[shot for shot in run if "motion" in shot.paths] for run in runs]
    if len(runs) >= _MANY_SEQUENCES:
        return {shot for run in spread(labelled, round(_VAL_SHARE * len(runs))) for shot in run}
    aside = {shot for run in labelled for shot in run[len(run) - round(_VAL_SHARE * len(run)) :]}
    if not aside and sum(map(len, labelled)) < 2:
        raise InputError("There is one labelled frame in train. Label at least one more.")
    return aside or {labelled[-1][-1]}
