"""DAVIS, and the layout of Cityscapes-Motion and KITTI-Motion."""

from pathlib import Path
from typing import Any

from fieldsense.datasets.unpacked import Unpacked
from fieldsense.formats.documents import read_text
from fieldsense.streams.folders import subfolders
from fieldsense.streams.sequences import TRIPLE

_DAVIS_LISTS = {"train": "train.txt", "test": "val.txt"}
"""Its validation set is what papers report, so training must not see it."""


class Davis(Unpacked):
    task, title = "motion", "DAVIS"
    signs = tuple(f"JPEGImages/{size}" for size in ("480p", "1080p", "Full-Resolution"))
    contents = ("JPEGImages", "Annotations", "ImageSets")

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return all((root / name).is_dir() for name in cls.contents) and super().recognises(root)

    def describe(self) -> dict[str, Any]:
        return {}

    def sequences(self, split: str) -> dict[str, dict[str, Path]]:
        """The folders of frames and of masks. The lists are those of 2016, if there are both."""
        frames, masks, image_sets = (self.root / name for name in self.contents)
        sizes = subfolders(frames)
        size = "480p" if "480p" in sizes else sizes[0]
        if split not in _DAVIS_LISTS:
            return {}
        lists = [image_sets / folder / _DAVIS_LISTS[split] for folder in (size, "2016", "2017")]
        if not (path := next(filter(Path.is_file, lists), None)):
            raise self.lacks(f"{lists[0].name} in ImageSets")
        entries = (Path(line.split()[0]) for line in read_text(path).splitlines() if line.strip())
        names = dict.fromkeys(entry.parent.name or entry.name for entry in entries)
        return {name: {"rgb": frames / size / name, "motion": masks / size / name} for name in names}


class Triples(Unpacked):
    task, title = "motion", "Cityscapes-Motion or KITTI-Motion"
    signs = (TRIPLE["rgb"], f"train/{TRIPLE['rgb']}")
    contents = ()

    def describe(self) -> dict[str, Any]:
        return {}
