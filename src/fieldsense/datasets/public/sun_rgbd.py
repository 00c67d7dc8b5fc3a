"""SUN RGB-D (Song et al., 2015): a folder for each frame, with the labels and splits in its toolbox."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.probing import spread
from fieldsense.datasets.public.base import Public, sixteen_bit
from fieldsense.formats.calibration import read_camera_matrix
from fieldsense.formats.images import read_image
from fieldsense.formats.matlab import read_matrix, read_strings
from fieldsense.formats.orientation import Decoded
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import size_of

_NAMES = (
    "wall floor cabinet bed chair sofa table door window bookshelf picture counter blinds desk shelves "
    "curtain dresser pillow mirror floor_mat clothes ceiling books fridge tv paper towel shower_curtain box "
    "whiteboard person night_stand toilet sink lamp bathtub bag"
)
_CAMERAS = ("kv1", "kv2", "realsense", "xtion")
_DEPTHS = {"depth": "depth_bfx", "raw_depth": "depth"}
_TOOLBOX = "SUNRGBDtoolbox"
_FARTHEST_MM = 8000  # as the toolbox reads it


class _Entry(NamedTuple):
    """A frame's row in the toolbox's tables, and its place under SUNRGBD."""

    row: int
    folder: PurePosixPath
    photo: str
    depth: str


class SunRgbd(Public):
    title = "SUN RGB-D"
    _own_signs = ("kv1/NYUdata", "kv1/b3dodata", "kv2/kinect2data", "kv2/align_kv2", "xtion/sun3ddata")
    signs = (_TOOLBOX, *_own_signs, *(f"SUNRGBD/{name}" for name in _CAMERAS))
    contents = ("SUNRGBD", _TOOLBOX, *_CAMERAS)
    variants = ("all", "thesis")
    label_values = range(38)

    def describe(self) -> dict[str, Any]:
        return {
            "classes": {name: value for value, name in enumerate(_NAMES.split(), 1)},
            "sensors": {name: {"scale": 0.001} for name in _DEPTHS},
            "camera": self._middle_camera(),
        }

    def splits(self) -> tuple[str, ...]:
        return self.with_frames(("train", "test"), {"rgb": "SUNRGBD", LABELS: _TOOLBOX})

    def sensors(self) -> list[str]:
        return ["rgb", *_DEPTHS]

    def find(self, split: str, key: str) -> Iterator[tuple[str, Path]]:
        table = self._tool("Metadata/SUNRGBD2Dseg.mat") if key == LABELS else None
        for entry in self._entries.get(split, ()):
            name, folder = "_".join(entry.folder.parts), self._frames / entry.folder
            if table:  # one file holds every mask, so the path goes on to the row
                yield name, table / str(entry.row)
                continue
            path = folder / "image" / entry.photo if key == "rgb" else folder / _DEPTHS[key] / entry.depth
            if path.is_file():
                yield name, path

    def decode(self, key: str, path: Path) -> Decoded:
        if key == LABELS:
            ids = read_matrix(path.parent, "SUNRGBD2Dseg", "seglabel", int(path.name))
            return Decoded(path, np.ascontiguousarray(ids[..., None], np.uint16))
        file = super().decode(key, path)
        if key == "rgb":
            return file
        stored = sixteen_bit(file)  # millimetres, rotated left by three bits
        return file._replace(pixels=np.minimum(stored >> 3 | stored << 13, _FARTHEST_MM))

    @cached_property
    def _frames(self) -> Path:
        return self.root / "SUNRGBD" if (self.root / "SUNRGBD").is_dir() else self.root

    @cached_property
    def _entries(self) -> dict[str, list[_Entry]]:
        meta, lists = self._tool("Metadata/SUNRGBDMeta.mat"), self._tool("traintestSUNRGBD/allsplit.mat")
        photos, depths = (read_strings(meta, "SUNRGBDMeta", field) for field in ("rgbpath", "depthpath"))
        entries = [
            _Entry(row, _local(photo).parent.parent, _local(photo).name, _local(depth).name)
            for row, (photo, depth) in enumerate(zip(photos, depths, strict=True))
        ]
        train, test = (set(map(_local, read_strings(lists, name))) for name in ("alltrain", "alltest"))
        if self.variant == "thesis":  # much of the RealSense's depth is invalid
            train = {folder for folder in train if folder.parts[0] != "realsense"}
        folders = {"train": train, "test": test}
        return {split: [e for e in entries if e.folder in listed] for split, listed in folders.items()}

    def _tool(self, name: str) -> Path:
        for folder in self.root, self._frames, self.root.resolve().parent:
            if (path := folder / _TOOLBOX / name).is_file():
                return path
        raise self.lacks(f"{_TOOLBOX}/{name}", f"Unpack {_TOOLBOX}.zip beside the SUNRGBD folder.")

    def _middle_camera(self) -> Camera | None:
        """Four kinds of camera took the frames. This one has the median field of view."""
        photos = [path for _, path in self.find("train", "rgb")]
        cameras = [
            read_camera_matrix(path.parents[1] / "intrinsics.txt", size_of(read_image(path)))
            for path in spread(photos, 15)
        ]
        cameras.sort(key=lambda camera: camera.resized((1, 1)).fx)
        return cameras[len(cameras) // 2] if cameras else None


def _local(path: str) -> PurePosixPath:
    """The tables hold paths on the authors' server."""
    return PurePosixPath(path.rpartition("SUNRGBD/")[2].lstrip("/"))
