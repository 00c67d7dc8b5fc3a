"""Frames, poses and sound of one or more drives, as `extract` writes them."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fieldsense.datasets.extracted import AUDIO, POSES
from fieldsense.datasets.layout import LABELS, Files, Unlabelled
from fieldsense.errors import InputError
from fieldsense.streams.folders import audio_files, image_files, pair, subfolders
from fieldsense.streams.stamps import stamp


class Drive(NamedTuple):
    split: str
    folder: Path
    prefix: str
    """Keeps the frames of a split's sequences apart, once they share its folders."""

    def files(self, sensors: Sequence[str]) -> Files:
        found = pair({sensor: self.folder / sensor for sensor in sensors})
        return {self.prefix + name: paths for name, paths in found.items()}

    def sounds(self) -> Iterator[tuple[float, Path]]:
        """Each file, after the time of its first sample."""
        if not (paths := audio_files(self.folder / AUDIO)):
            raise InputError(f"{self.folder / AUDIO} has no sound. Extract the microphone's topic too.")
        for path in paths:
            yield float(time_in_name(path)), path


def time_in_name(path: Path) -> Decimal:
    if (time := stamp(path.stem)) is None:
        raise InputError(f"{path} has no time in its name. Name it by its seconds on the clock of {POSES}.")
    return time


class Drives(Unlabelled):
    """SPLIT/ or SPLIT/SEQUENCE/, each with poses.txt, audio/ and a folder for each sensor."""

    @cached_property
    def drives(self) -> list[Drive]:
        return [drive for split in self.splits() for drive in self._of(split)]

    def sensors(self) -> list[str]:
        folder = self.drives[0].folder
        return [name for name in subfolders(folder) if name != LABELS and any(image_files(folder / name))]

    def files(self, split: str, keys: Sequence[str]) -> Files:
        own = (drive for drive in self.drives if drive.split == split)
        return {name: paths for drive in own for name, paths in drive.files(keys).items()}

    def _of(self, split: str) -> list[Drive]:
        folder = self.root / split
        names = subfolders(folder)
        if (folder / POSES).exists() or not names or any(any(image_files(folder / name)) for name in names):
            drives = [Drive(split, folder, "")]
        else:
            drives = [Drive(split, folder / name, f"{name}_") for name in names]
        for drive in drives:
            if not (drive.folder / POSES).exists():
                raise InputError(
                    f"{drive.folder} has no {POSES}. Extract the poses too, from odometry or tf."
                )
        return drives
