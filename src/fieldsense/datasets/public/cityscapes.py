"""Cityscapes (Cordts et al., 2016): PACKAGE/SPLIT/CITY/NAME_SUFFIX."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fieldsense.datasets.layout import LABELS, SPLITS
from fieldsense.datasets.probing import PLAUSIBLE_DEPTH_M
from fieldsense.datasets.public.base import Public, class_table, sixteen_bit
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.orientation import Decoded
from fieldsense.geometry.camera import Camera
from fieldsense.streams.folders import image_files, subfolders

ELEVEN = {
    "sky": (23, "#4682b4"),
    "building": (11, "#464646"),
    "road": (7, "#804080"),
    "sidewalk": (8, "#f423e8"),
    "fence": (13, "#be9999"),
    "vegetation": (21, "#6b8e23"),
    "pole": (17, "#999999"),
    "car": ([26, 27, 28], "#00008e"),
    "traffic_sign": (20, "#dcdc00"),
    "person": (24, "#dc143c"),
    "cyclist": ([25, 32, 33], "#6b6882"),
}
_NINETEEN = {
    "road": (7, "#804080"),
    "sidewalk": (8, "#f423e8"),
    "building": (11, "#464646"),
    "wall": (12, "#66669c"),
    "fence": (13, "#be9999"),
    "pole": (17, "#999999"),
    "traffic_light": (19, "#faaa1e"),
    "traffic_sign": (20, "#dcdc00"),
    "vegetation": (21, "#6b8e23"),
    "terrain": (22, "#98fb98"),
    "sky": (23, "#4682b4"),
    "person": (24, "#dc143c"),
    "rider": (25, "#ff0000"),
    "car": (26, "#00008e"),
    "truck": (27, "#000046"),
    "bus": (28, "#003c64"),
    "train": (31, "#005064"),
    "motorcycle": (32, "#0000e6"),
    "bicycle": (33, "#770b20"),
}
_SUFFIXES = {"rgb": "_leftImg8bit", "depth": "_disparity", LABELS: "_gtFine_labelIds"}
_SIZE = 2048, 1024


class Cityscapes(Public):
    title = "Cityscapes"
    signs = ("leftImg8bit", "gtFine", "*_trainvaltest/leftImg8bit", "*_trainvaltest/gtFine")
    contents = ("leftImg8bit", "gtFine", "disparity", "camera", "*_trainvaltest")
    variants = ("11", "19")
    label_values = (*range(34), 255)
    remedies: ClassVar = {
        "rgb": "Unpack leftImg8bit_trainvaltest.zip there.",
        LABELS: "Unpack gtFine_trainvaltest.zip there.",
        "depth": "Unpack disparity_trainvaltest.zip and camera_trainvaltest.zip there.",
        "test": "Cityscapes does not publish its test labels: use val.",
    }

    def describe(self) -> dict[str, Any]:
        files = (
            file for split in SPLITS for file in sorted(self._package("camera").glob(f"{split}/*/*.json"))
        )
        first = next((file for file in files if not file.name.startswith(".")), None)
        table = class_table(ELEVEN if self.variant == "11" else _NINETEEN)
        return {**table, "camera": first and _camera(first)}

    def splits(self) -> tuple[str, ...]:
        # gtFine/test exists, but marks only the regions to ignore.
        return self.with_frames(("train", "val"), {"rgb": "leftImg8bit/train or val", LABELS: "gtFine"})

    def sensors(self) -> list[str]:
        return ["rgb", "depth"] if self._package("disparity").is_dir() else ["rgb"]

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        if key == "depth" and not self._package("camera").is_dir():
            raise self.lacks(
                "camera folder, which turns disparity into depth",
                "Unpack camera_trainvaltest.zip there, or use --sensors rgb.",
            )
        suffix = _SUFFIXES[key]
        folder = self._package(suffix.split("_")[1]) / split
        for city in subfolders(folder):
            for path in image_files(folder / city):
                if path.stem.endswith(suffix):
                    yield path.stem.removesuffix(suffix), path

    def decode(self, key: str, path: Path) -> Decoded:
        file = super().decode(key, path)
        if key != "depth":
            return file
        name = f"{path.stem.removesuffix(_SUFFIXES[key])}_camera.json"
        camera = _camera(self._package("camera").joinpath(*path.parts[-3:-1], name))
        assert camera.baseline
        # A table of every stored value. 0 is no match, and 1 is a disparity of 0, which has no distance.
        depth_m = np.zeros(2**16, np.float32)
        depth_m[2:] = camera.fx * camera.baseline / ((np.arange(2, 2**16) - 1) / 256)
        return file._replace(pixels=depth_m.clip(max=PLAUSIBLE_DEPTH_M[1])[sixteen_bit(file)])

    def _package(self, name: str) -> Path:
        """Some programs unpack each archive into a folder of its name."""
        own = self.root / f"{name}_trainvaltest" / name
        return own if own.is_dir() else self.root / name


def _camera(path: Path) -> Camera:
    text = read_text(path)
    try:
        given = json.loads(text)
        fx, fy, cx, cy = (given["intrinsic"][key] for key in ("fx", "fy", "u0", "v0"))
        return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=_SIZE, baseline=float(given["extrinsic"]["baseline"]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a Cityscapes camera file. Unpack it again.") from error
