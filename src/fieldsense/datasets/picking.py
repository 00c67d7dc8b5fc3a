"""Choosing the frames that are worth labelling."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.poses import Pose

Item = TypeVar("Item")
_GRID = 8, 6
_BLANK = 0.01
"""A picture whose values spread less than this share of the usual picture's shows nothing."""


@dataclass(frozen=True)
class Every:
    """A step in frames, seconds ("s") or metres ("m")."""

    step: float
    unit: str

    @classmethod
    def parse(cls, given: int | str) -> Self:
        found = re.fullmatch(r"([0-9]+)|([0-9]*\.?[0-9]+) ?([sm])", str(given).strip())
        if not found or not (step := float(found[1] or found[2])):
            raise InputError(f"--every takes frames, seconds or metres, as in 10, 2s or 0.5m, not {given}.")
        return cls(step, found[3] or "")

    def thin(
        self, items: Iterable[Item], stamp_ns: Callable[[Item], int], poses: Mapping[int, Pose]
    ) -> Iterator[Item]:
        """Metres are those from the last frame kept, so that a robot at rest gives one frame."""
        times, last = list(poses), None
        for count, item in enumerate(items):
            place: Any = stamp_ns(item) if self.unit else count
            if self.unit == "m":
                place = poses[times[min(bisect_left(times, place), len(times) - 1)]][:3, 3]
            # A little short of the step will do, or jitter in the stamps would skip one frame more.
            step = 0.999e9 * self.step - 2e6 if self.unit == "s" else self.step
            if last is None or np.linalg.norm(place - last) >= step:
                last = place
                yield item


def thumbnail(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """The mean colour of each cell of a coarse grid."""
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    cells = cv2.resize(pixels, _GRID, interpolation=cv2.INTER_AREA).reshape(*_GRID[::-1], -1)
    return np.broadcast_to(cells, (*_GRID[::-1], 3)).astype(np.float32).ravel()


def pick(
    thumbnails: Sequence[NDArray[np.float32]],
    count: int,
    taken: Sequence[int] = (),
    doubts: Sequence[float] | None = None,
) -> list[int]:
    """Indices of up to `count` more frames, each the least like those before. No copy or blank is among them.

    With `doubts`, each is the most doubtful instead, discounted as far as it resembles one before.
    """
    points = np.array(thumbnails, np.float32)
    contrast = points.reshape(len(points), -1, 3).std(axis=1).max(axis=1)
    worth = (contrast >= _BLANK * np.median(contrast)) * (1.0 if doubts is None else np.array(doubts))
    from_mean = np.linalg.norm(points - points.mean(axis=0), axis=1)
    unlike = np.inf if doubts is None else max(float(np.median(from_mean)), 1e-6)
    nearest = np.full(len(points), min(unlike, np.finfo(np.float32).max))
    chosen: list[int] = []
    queue = list(taken)
    while len(chosen) < count:
        for index in queue:
            nearest = np.minimum(nearest, np.linalg.norm(points - points[index], axis=1))
        gains = worth * nearest
        if not gains.any():
            break
        chosen += (queue := [int(gains.argmax())])
    return sorted(chosen)
