"""Synthia (Ros et al., 2016): Rand-Cityscapes, and the video sequences."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.public.base import Public, class_table, sixteen_bit
from fieldsense.datasets.public.cityscapes import ELEVEN
from fieldsense.formats.images import decode
from fieldsense.formats.orientation import Decoded
from fieldsense.geometry.camera import Camera
from fieldsense.streams.folders import image_files
from fieldsense.streams.stamps import order

# Rand-Cityscapes' ids, for the classes of ELEVEN in turn.
_IDS = (1, 2, 3, 4, 5, 6, 7, [8, 18, 19], 9, 10, [11, 12, 17])
_LANE_IN_SEQUENCES, _LANE = 12, 22
_RANDOM = {"rgb": "RGB", "depth": "Depth/Depth", LABELS: "GT/LABELS"}
_VIEW = "Stereo_Left/Omni_F"
_SEQUENCE = {"rgb": f"RGB/{_VIEW}", "depth": f"Depth/{_VIEW}", LABELS: f"GT/LABELS/{_VIEW}"}
_PACKAGES = ("RAND_CITYSCAPES", "SYNTHIA-SEQS-*")
_CAMERA = Camera(fx=532.740352, fy=532.740352, cx=640, cy=380, size=(1280, 760))  # 100 degrees wide
_TEST_SHARE = 0.2


class Synthia(Public):
    title = "Synthia"
    _own_signs = ("GT/LABELS", "GT/COLOR", "Depth/Depth", "RGB/Stereo_Left")
    signs = (*_own_signs, *(f"{package}/RGB" for package in _PACKAGES))
    contents = ("RGB", "GT", "Depth", *_PACKAGES)
    variants = ("split", "test")
    label_values = range(23)
    remedies: ClassVar = {"depth": "Unpack its Depth folder too."}

    def describe(self) -> dict[str, Any]:
        rows = {name: (ids, color) for (name, (_, color)), ids in zip(ELEVEN.items(), _IDS, strict=True)}
        sensors = {"depth": {"scale": 0.01}} if "depth" in self.sensors() else {}
        return {**class_table(rows), "sensors": sensors, "camera": _CAMERA, "synthetic": True}

    def splits(self) -> tuple[str, ...]:
        return self.with_frames(("train", "test"), {"rgb": "RGB", LABELS: "GT/LABELS"})

    def sensors(self) -> list[str]:
        deep = any(folders["depth"].is_dir() for folders in self._packages.values())
        return ["rgb", "depth"] if deep else ["rgb"]

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        """No split is published, so the end of each package is `test`."""
        for prefix, folders in self._packages.items():
            names = sorted((path.stem for path in image_files(folders["rgb"])), key=order)
            cut = 0 if self.variant == "test" else len(names) - round(len(names) * _TEST_SHARE)
            wanted = set({"train": names[:cut], "test": names[cut:]}.get(split, ()))
            yield from ((prefix + p.stem, p) for p in image_files(folders[key]) if p.stem in wanted)

    def decode(self, key: str, path: Path) -> Decoded:
        file = decode(path)
        if key == "depth":  # the sky has the greatest value, which elsewhere means no reading
            return file._replace(pixels=np.minimum(sixteen_bit(file), 2**16 - 2))
        if key == LABELS:  # the second channel numbers the instances
            ids = sixteen_bit(file)
            if path.parent.match(_VIEW):
                ids[ids == _LANE_IN_SEQUENCES] = _LANE
            return file._replace(pixels=ids)
        return file

    @cached_property
    def _packages(self) -> dict[str, dict[str, Path]]:
        """The start of its frames' names -> its folders."""
        inside = sorted(path for name in _PACKAGES for path in self.root.glob(name) if path.is_dir())
        packages = {}
        for prefix, folder in ({f"{path.name}_": path for path in inside} or {"": self.root}).items():
            places = _SEQUENCE if (folder / "RGB/Stereo_Left").is_dir() else _RANDOM
            packages[prefix] = {key: folder / place for key, place in places.items()}
        return packages
