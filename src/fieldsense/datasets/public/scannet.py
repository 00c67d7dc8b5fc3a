"""ScanNet v2 (Dai et al., 2017): SCENE/color, depth, and label or label-filt."""

import csv
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import LABELS, SPLITS
from fieldsense.datasets.public.base import Public, by_stem
from fieldsense.errors import InputError
from fieldsense.formats.calibration import read_camera_matrix
from fieldsense.formats.documents import read_text
from fieldsense.formats.images import read_image
from fieldsense.formats.orientation import Decoded
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.folders import image_files

_NAMES = (
    "wall floor cabinet bed chair sofa table door window bookshelf picture counter desk curtain "
    "refrigerator shower_curtain toilet sink bathtub other_furniture"
)
_NYU40_IDS = (*range(1, 13), 14, 16, 24, 28, 33, 34, 36, 39)
_SCENE = "scene[0-9][0-9][0-9][0-9]_[0-9][0-9]"
_HOLDERS = ("scannet_frames_25k", "scannet_frames_test", "scans", "scans_test")
_RAW, _TABLE = "label-filt", "scannetv2-labels.combined.tsv"
_LISTS = {split: f"scannetv2_{split}.txt" for split in ("train", "val")}


class ScanNet(Public):
    title = "ScanNet"
    signs = (_SCENE, *(f"{above}{holder}/{_SCENE}" for above in ("", "tasks/") for holder in _HOLDERS))
    contents = (_SCENE, *_HOLDERS, "tasks")
    label_values = range(41)
    remedies: ClassVar = {
        "rgb": "Unpack scannet_frames_25k.zip, or export each .sens file with ScanNet's SensReader.",
        LABELS: "Unpack each scene's 2d-label-filt.zip in its folder.",
        "test": "ScanNet does not publish its test labels: use val.",
    }

    def describe(self) -> dict[str, Any]:
        return {
            "classes": dict(zip(_NAMES.split(), _NYU40_IDS, strict=True)),
            "sensors": {"depth": {"scale": 0.001}} if "depth" in self.sensors() else {},
            "camera": self._camera(),
        }

    def splits(self) -> tuple[str, ...]:
        if absent := [name for name in _LISTS.values() if not self._nearby(name)]:
            raise self.lacks(" or ".join(absent), "Copy the lists there from ScanNet's Tasks/Benchmark.")
        places = {"rgb": "the color folder of a listed scene", LABELS: f"label or {_RAW}"}
        return self.with_frames(_LISTS, places)

    def sensors(self) -> list[str]:
        return ["rgb", "depth"] if any(any(self.find(split, "depth")) for split in SPLITS) else ["rgb"]

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        for scene in self._scenes[split]:
            labels = "label" if (scene / "label").is_dir() else _RAW
            folder = scene / {"rgb": "color", "depth": "depth", LABELS: labels}[key]
            if folder.name == _RAW and folder.is_dir():
                self._nyu40  # noqa: B018 (a missing table is reported once, and not for each frame)
            yield from by_stem(image_files(folder), f"{scene.name}_")

    def decode(self, key: str, path: Path) -> Decoded:
        file = super().decode(key, path)
        if path.parent.name != _RAW:
            return file
        return file._replace(pixels=self._nyu40.take(file.pixels, mode="clip"), palette=None)

    @cached_property
    def _scenes(self) -> dict[str, list[Path]]:
        """Those in neither list are `test`. `scans` often holds only the meshes of a scene."""
        scenes: dict[str, Path] = {}
        for path in (path for sign in self.signs for path in sorted(self.root.glob(sign))):
            if (path / "color").is_dir():
                scenes.setdefault(path.name, path)
        lists = {split: self._nearby(name) for split, name in _LISTS.items()}
        split_of = {name: split for split, file in lists.items() if file for name in read_text(file).split()}
        return {s: [path for name, path in scenes.items() if split_of.get(name, "test") == s] for s in SPLITS}

    @cached_property
    def _nyu40(self) -> NDArray[np.uint8]:
        """For each raw id. One that the table lacks is 0, unlabelled."""
        path = self._nearby(_TABLE)
        if not path:
            raise self.lacks(f"{_TABLE}, which explains the ids in {_RAW}", "Download it to that folder.")
        rows, table = csv.DictReader(read_text(path).splitlines(), delimiter="\t"), np.zeros(2**16, np.uint8)
        try:
            for row in rows:
                table[int(row["id"])] = int(row["nyu40id"] or 0)
        except (LookupError, ValueError, OverflowError) as error:
            raise InputError(f"{path} needs numbers under id and nyu40id. Download it again.") from error
        return table

    def _nearby(self, name: str) -> Path | None:
        """These files are not in the archives, and the download script puts them up to two levels above."""
        inside = (self.root / holder for holder in (*_HOLDERS, "Tasks/Benchmark"))
        folders = self.root, *inside, *self.root.resolve().parents[:2]
        return next((folder / name for folder in folders if (folder / name).is_file()), None)

    def _camera(self) -> Camera | None:
        """The depth camera of the first scene. Colour shows the same view in more pixels."""
        for _, path in (found for split in SPLITS for found in self.find(split, "depth")):
            scene = path.parents[1]
            exported = scene / "intrinsic/intrinsic_depth.txt"
            matrix = exported if exported.is_file() else scene / "intrinsics_depth.txt"
            return read_camera_matrix(matrix, size_of(read_image(path)))
        return None
