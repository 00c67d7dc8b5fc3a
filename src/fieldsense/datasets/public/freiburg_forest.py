"""Freiburg Forest (Valada et al., 2016): SPLIT/FOLDER/NAME[_SUFFIX].ext."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.public.base import Public
from fieldsense.formats.images import read_image
from fieldsense.formats.orientation import Decoded
from fieldsense.sensors.sizes import Size, resize_nearest, size_of
from fieldsense.streams.folders import image_files, subfolders

_CLASSES = {
    "trail": "#aaaaaa",
    "grass": "#00ff00",
    "vegetation": ["#666633", "#003c00"],
    "sky": "#0078ff",
    "obstacle": "#000000",
}
# Every other folder is a sensor of its own name.
_FOLDERS = {"nir": "nir_gray", "nir_filtered": "nir", "depth": "depth_gray", LABELS: "GT_color"}
_SPLITS = ("train", "test")


class FreiburgForest(Public):
    title = "Freiburg Forest"
    signs = tuple(f"{split}/{name}" for split in _SPLITS for name in ("GT_color", "nir_gray", "evi_color"))
    contents = _SPLITS
    label_values = ((255, 255, 255),)
    usual = ("rgb", "nir")

    def __init__(self, root: Path, variant: str | None = None) -> None:
        super().__init__(root, variant)
        self._photos: dict[str, dict[str, Path]] = {}
        self._sizes: dict[Path, Size] = {}

    def describe(self) -> dict[str, Any]:
        # Depth was predicted from single photographs, and has no unit.
        sensors = {name: {"kind": "image"} for name in self.sensors()}
        return {"classes": _CLASSES, "colors": {"obstacle": "#ffff00"}, "sensors": sensors}

    def splits(self) -> tuple[str, ...]:
        return self.with_frames(_SPLITS, {"rgb": "train/rgb", LABELS: "GT_color"})

    def sensors(self) -> list[str]:
        folder = next(self.root / split for split in _SPLITS if (self.root / split).is_dir())
        keys = {name: key for key, name in _FOLDERS.items()}
        names = {keys.get(name, name) for name in subfolders(folder) if any(image_files(folder / name))}
        return sorted(names - {LABELS}, key=lambda name: (name != "rgb", name))

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        return ((_name(path), path) for path in image_files(self.root / split / _FOLDERS.get(key, key)))

    def decode(self, key: str, path: Path) -> Decoded:
        """The files of a frame differ in size, and its authors say to stretch them to one."""
        file, split = super().decode(key, path), path.parent.parent.name
        if split not in self._photos:
            self._photos[split] = dict(self.find(split, "rgb"))
        photo = self._photos[split].get(_name(path), path)
        if photo not in self._sizes:
            self._sizes[photo] = size_of(file.pixels if photo == path else read_image(photo))
        return file._replace(pixels=resize_nearest(file.pixels, self._sizes[photo]))


def _name(path: Path) -> str:
    """b1-09517_Clipped.jpg, b1-09517_mask.png and b1-09517.tif are one frame."""
    return re.split(r"[_.]", path.name)[0]
