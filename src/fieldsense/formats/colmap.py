"""A COLMAP sparse model's cameras and poses, from its text or binary files."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, inverse, pose_from_wxyz

# By id: the name, and how many focal lengths and distortion coefficients, which are in OpenCV's order.
_MODELS = {
    0: ("SIMPLE_PINHOLE", 1, 0),
    1: ("PINHOLE", 2, 0),
    2: ("SIMPLE_RADIAL", 1, 1),
    3: ("RADIAL", 1, 2),
    4: ("OPENCV", 2, 4),
    6: ("FULL_OPENCV", 2, 8),
}
_IDS = {name: number for number, (name, _, _) in _MODELS.items()}
_POINT_BYTES = 24

Image = tuple[str, Sequence[float], int]
"""Its name, `qw qx qy qz tx ty tz` from world to camera, and its camera's id."""


def read_model(folder: Path) -> dict[str, tuple[Pose, Camera]]:
    """`world_from_camera` and the camera of each registered image, by its path under the images' folder."""
    suffix = ".bin" if (folder / "images.bin").exists() else ".txt"
    path, binary = folder / f"cameras{suffix}", suffix == ".bin"
    try:
        cameras = dict(_binary_cameras(path) if binary else _text_cameras(path))
        path = folder / f"images{suffix}"
        return {
            name: (inverse(pose_from_wxyz(values[4:], values[:4])), cameras[camera])
            for name, values, camera in (_binary_images(path) if binary else _text_images(path))
        }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, LookupError, struct.error) as error:
        raise InputError(f"{path} is damaged or cut short. Export the model from COLMAP again.") from error


def _text_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    for number, name, width, height, *values in map(str.split, _lines(path)):
        model = _model(path, _IDS.get(name, name))
        yield int(number), _camera(model, (int(width), int(height)), list(map(float, values)))


def _binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            number, kind, width, height = _unpack(file, "IiQQ")
            model = _model(path, kind)
            yield number, _camera(model, (width, height), _unpack(file, f"{2 + sum(model)}d"))


def _text_images(path: Path) -> Iterator[Image]:
    for line in _lines(path):
        if not line.rpartition(" ")[2].lstrip("-").isdigit():  # or it lists the image's points
            _, *values, camera, name = line.split(maxsplit=9)
            yield name, np.array(values, float).reshape(7).tolist(), int(camera)


def _binary_images(path: Path) -> Iterator[Image]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            _, *values, camera = _unpack(file, "I7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))
            file.seek(_POINT_BYTES * _unpack(file, "I4x")[0], 1)
            yield name.decode(), values, camera


def _model(path: Path, kind: Any) -> tuple[int, int]:
    if kind not in _MODELS:
        raise InputError(
            f"{path} has a fisheye or other unsupported camera model ({kind}). Run `colmap image_undistorter`"
            " and give its output folder."
        )
    return _MODELS[kind][1:]


def _camera(model: tuple[int, int], size: tuple[int, int], values: Sequence[float]) -> Camera:
    focals = model[0]
    if len(values) != 2 + sum(model):
        raise ValueError("the parameters are not the model's")
    cx, cy, *distortion = values[focals:]
    distortion += [0.0] * (-len(distortion) % 4)
    # COLMAP's pixel centres lie at halves.
    return Camera(
        fx=values[0], fy=values[focals - 1], cx=cx - 0.5, cy=cy - 0.5, size=size, distortion=tuple(distortion)
    )


def _lines(path: Path) -> Iterator[str]:
    return (text for line in read_text(path).splitlines() if (text := line.strip()) and text[0] != "#")


def _unpack(file: BinaryIO, fields: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{fields}", file.read(struct.calcsize(f"<{fields}")))
