"""One scene of Cambridge Landmarks: seq1/frame00001.png, dataset_train.txt and reconstruction.nvm."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from fieldsense.datasets.localization.base import Place, Sequences, by_sequence, listed
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.images import IMAGE_SUFFIXES
from fieldsense.formats.nvm import read_cameras
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, pose_from_wxyz

_LISTS = {"train": "dataset_train.txt", "test": "dataset_test.txt"}
_SIZE = 1920, 1080
_ABSURD_M = 10_000


class Cambridge(Place):
    title = "Cambridge Landmarks"
    signs = tuple(_LISTS.values())
    contents = ("seq*", "img*")

    def splits(self) -> tuple[str, ...]:
        return tuple(split for split, name in _LISTS.items() if (self.root / name).is_file())

    def sequences(self, split: str, posed: bool) -> Sequences:
        """An image that the reconstruction lacks gets its camera of median focal length."""
        path, views = self.root / _LISTS[split], {}
        cameras = sorted(self._cameras.values(), key=lambda camera: camera.fx)
        usual = cameras[len(cameras) // 2] if cameras else None
        for number, cells in enumerate(map(str.split, read_text(path).splitlines()), 1):
            if cells and cells[0].lower().endswith(IMAGE_SUFFIXES):
                pose = _pose(f"{path}, line {number}", cells[1:]) if posed else None
                views[self.root / cells[0]] = pose, self._cameras.get(Path(cells[0]).with_suffix(""), usual)
        return by_sequence(listed(self.root, self.root.resolve().name, views, posed))

    @cached_property
    def _cameras(self) -> Mapping[Path, Camera]:
        """Without extensions, since the reconstruction was made from JPEG files."""
        path = self.root / "reconstruction.nvm"
        cameras = read_cameras(path, _SIZE) if path.exists() else {}
        return {Path(name).with_suffix(""): camera for name, camera in cameras.items()}


def _pose(place: str, cells: list[str]) -> Pose | None:
    """The position is the camera's, but the quaternion turns the world into the camera."""
    try:
        values = np.array(cells, float).reshape(7)
        if not np.isfinite(values).all() or np.abs(values[:3]).max() > _ABSURD_M:
            return None
        return pose_from_wxyz(values[:3], values[3:] * [1, -1, -1, -1])
    except ValueError:
        raise InputError(f"{place} should hold: image X Y Z W P Q R. Unpack the file again.") from None
