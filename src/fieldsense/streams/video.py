"""Frames from and to a video file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.sealed import replacing_sealed

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
USUAL_RATE = 15
"""Frames a second, for a video of frames that have no rate."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


class Video:
    """Yields upright RGB frames, once. `count` is the container's estimate, if it has one.

    `reached` is the latest frame's time, in frames at the usual `rate`.
    """

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: faults are reported below
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()))
        if not self._capture.isOpened():
            raise InputError(f"{path} is damaged or not a video that can be read. Convert it to MP4 (H.264).")
        self.count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None
        self.reached = 0.0
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        capture, read = self._capture, 0
        try:
            while (frame := capture.read())[0]:
                # By time as well as by count: at a varying rate, the container's count is too high.
                read += 1
                self.reached = max(read, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.rate + 1)
                yield cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB)
        finally:
            capture.release()
        if not read or self.reached < 0.9 * (self.count or 0) - 2:
            raise InputError(f"{self.path} is damaged: it breaks off after {read} frames. Copy it again.")


@contextmanager
def writing_video(
    path: Path, size: tuple[int, int], rate: float, sealed: bool = True
) -> Iterator[Callable[[NDArray[Any]], object]]:
    """Gives a function that adds an RGB frame, at `size`, to an MP4 file."""
    with replacing_sealed(path, sealed) as partial:
        writer = cv2.VideoWriter(str(partial.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if not writer.isOpened():
            raise InputError(f"{path} cannot be written as a video of this size. Leave out --overlays.")
        try:
            yield lambda rgb: writer.write(cv2.cvtColor(cv2.resize(rgb, size), cv2.COLOR_RGB2BGR))
        finally:
            writer.release()
