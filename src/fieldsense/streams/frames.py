"""Whatever a user points at, as a stream of frames."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.images import IMAGE_SUFFIXES, decode
from fieldsense.formats.orientation import turn_together
from fieldsense.streams.folders import pair, subfolders
from fieldsense.streams.video import VIDEO_SUFFIXES, Video, is_video

_NOT_PHOTOS = ("depth", "thermal", "nir", "labels")


@dataclass(frozen=True)
class RawFrame:
    """`load()` gives sensor name -> (H, W, C) stored pixels. It decodes, and any thread may call it."""

    name: str
    load: Callable[[], dict[str, NDArray[Any]]]
    paths: Mapping[str, Path]


def open_frames(source: Path, sensors: Sequence[str]) -> Iterator[RawFrame]:
    """The frames of a split folder, a folder of images, an image or a video, in order of time."""
    if is_video(source):
        sensor = _sensor_of(source.absolute().parent, sensors)
        return (
            RawFrame(f"{count:06d}", {sensor: pixels}.copy, {sensor: source})
            for count, pixels in enumerate(Video(source))
        )
    return (RawFrame(name, partial(_load, paths), paths) for name, paths in _files(source, sensors).items())


def count_frames(source: Path, sensors: Sequence[str]) -> int | None:
    """How many frames `open_frames` gives, with none decoded. For a video it is an estimate, or None."""
    return Video(source).count if is_video(source) else len(_files(source, sensors))


def _load(paths: Mapping[str, Path]) -> dict[str, NDArray[Any]]:
    return turn_together({sensor: decode(path) for sensor, path in paths.items()})


def _files(source: Path, sensors: Sequence[str]) -> dict[str, dict[str, Path]]:
    if source.is_dir():
        return _folder(source, sensors)
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of frames, an image or a video.")
    if source.suffix.lower() not in IMAGE_SUFFIXES:
        kinds = " ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        raise InputError(f"{source} is neither an image nor a video. These can be read: {kinds}")
    folder = source.absolute().parent
    sensor = _sensor_of(folder, sensors)
    siblings = {name: folder.parent / name for name in sensors if name != sensor and folder.name == sensor}
    return {source.stem: {sensor: source, **pair(siblings, only=source.stem).get(source.stem, {})}}


def _folder(source: Path, sensors: Sequence[str]) -> dict[str, dict[str, Path]]:
    frames = pair({name: source / name for name in sensors})
    examples = {sensor: path for paths in reversed(frames.values()) for sensor, path in paths.items()}
    if len(examples) > 1 and all(len(paths) == 1 for paths in frames.values()):
        raise InputError(
            f"{source} has no frame with more than one sensor. Names must be equal but for the extension, "
            f"and here they are {', '.join(f'{sensor}/{path.name}' for sensor, path in examples.items())}."
        )
    if frames := frames or pair({_sensor_of(source.absolute(), sensors): source}):
        return frames
    inside = subfolders(source)
    if splits := [name for name in ("test", "val", "train") if name in inside]:
        raise InputError(f"{source} is a whole data set. Give one split of it, such as {source / splits[0]}.")
    found = f" It has the folders {', '.join(inside[:8])}." if inside else ""
    raise InputError(
        f"{source} holds no images, neither itself nor in a folder named {' or '.join(sensors)}.{found}"
    )


def _sensor_of(folder: Path, sensors: Sequence[str]) -> str:
    """Which sensor the files in a folder come from."""
    for name in (folder.name, folder.parent.name):
        if name in sensors:
            return name
    if folder.name in _NOT_PHOTOS:
        raise InputError(
            f"{folder} is named for {folder.name}, but the sensors in use are {', '.join(sensors)}. "
            "Give their frames, or rename the folder."
        )
    return "rgb" if "rgb" in sensors else sensors[0]
