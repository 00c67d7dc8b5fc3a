"""MFNet (Ha et al., 2017): images/NAME.png, whose fourth channel is thermal, labels/ and SPLIT.txt."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fieldsense.datasets.layout import LABELS, SPLITS
from fieldsense.datasets.public.base import Public, by_stem, class_table
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.images import decode
from fieldsense.formats.orientation import Decoded
from fieldsense.streams.folders import image_files

_CLASSES = {
    "background": (0, "#000000"),
    "car": (1, "#400080"),
    "person": (2, "#404000"),
    "bike": (3, "#0080c0"),
    "curve": (4, "#0000c0"),
    "car_stop": (5, "#808000"),
    "guardrail": (6, "#404080"),
    "color_cone": (7, "#c08080"),
    "bump": (8, "#c04000"),
}
_TEST_ENDINGS = {"all": "", "day": "D", "night": "N"}


class MFNet(Public):
    title = "MFNet"
    contents = ("images", LABELS)
    signs = tuple(f"{folder}/{'[0-9]' * 5}[DN].png" for folder in contents)
    variants = tuple(_TEST_ENDINGS)
    label_values = (*range(9), 255)
    usual = ("rgb", "thermal")

    @classmethod
    def recognises(cls, root: Path) -> bool:
        """Its labels/ beside rgb/ is a split in our layout, or what `predict` wrote."""
        beside = (root / name for name in ("images", *(f"{split}.txt" for split in SPLITS)))
        return any(path.exists() for path in beside) and super().recognises(root)

    def describe(self) -> dict[str, Any]:
        return class_table(_CLASSES)

    def splits(self) -> tuple[str, ...]:
        return self.with_frames(SPLITS, {"rgb": "images/", LABELS: "labels/"})

    def sensors(self) -> list[str]:
        return ["rgb", "thermal"]

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        lists = {name: file for name in SPLITS if (file := self.root / f"{name}.txt").is_file()}
        if not lists:
            raise self.lacks("train.txt, val.txt or test.txt")
        # The `_flip` entries name mirrored copies that a script makes. Training mirrors by itself.
        listed = set(read_text(lists[split]).replace("_flip", "").split()) if split in lists else set()
        ending = _TEST_ENDINGS[self.variant] if split == "test" else ""
        files = by_stem(image_files(self.root / (LABELS if key == LABELS else "images")))
        return ((name, path) for name, path in files if name in listed and name.endswith(ending))

    def decode(self, key: str, path: Path) -> Decoded:
        if key != "thermal":
            return super().decode(key, path)
        file = decode(path, with_alpha=True)
        if file.pixels.shape[2] != 4:
            raise InputError(f"{path} has no fourth channel, which is MFNet's thermal. Unpack it again.")
        return file._replace(pixels=file.pixels[..., 3:].copy())
