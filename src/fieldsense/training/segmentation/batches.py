"""Training batches: augmented crops, drawn so that rare classes are seen often."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from fieldsense.datasets.segmentation import Frame, SegmentationData
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.alignment import Size, align, resize_nearest, size_of
from fieldsense.sensors.encoding import encode, mirror
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.training.augment import mix, random_view, relight, spoil, warp_labels, warp_picture
from fieldsense.training.config import Augmentation


class Scaled(NamedTuple):
    """A frame at the working scale."""

    readings: list[Reading]
    labels: NDArray[np.uint8]
    camera: Camera | None


class Frames:
    """Labelled frames at the working scale. As many as fit in `cache_bytes` stay in memory."""

    def __init__(
        self,
        data: SegmentationData,
        frames: Sequence[Frame],
        sensors: Sequence[Sensor],
        size: Size,
        cache_bytes: float,
    ) -> None:
        self.sensors = sensors
        self._data, self._frames, self._size, self._room = data, frames, size, cache_bytes
        self._cache: dict[int, Scaled] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Scaled:
        if index in self._cache:
            return self._cache[index]
        sample, camera = self._data.read(self._frames[index], self.sensors), self._data.camera
        size = working_size(sample.size, self._size)
        readings = list(align(sample.readings, self.sensors, camera, size).values())
        scaled = Scaled(readings, resize_nearest(sample.labels, size), camera and camera.resized(sample.size))
        self._room -= sum(array.nbytes for array in (*readings, scaled.labels))
        if self._room >= 0:
            self._cache[index] = scaled
        return scaled

    def fill(self) -> None:
        """Cache now, so that worker processes share one copy."""
        for index in range(len(self)):
            if self._room >= 0:
                self[index]

    def encoded(self, index: int) -> list[Reading]:
        """A whole frame, as the network takes it."""
        readings, _, camera = self[index]
        return [encode(r, sensor, camera) for r, sensor in zip(readings, self.sensors, strict=True)]


@dataclass(frozen=True)
class Batches:
    """Maps a step to ([(N, H, W, C) levels for each of `positions`], (N, H, W) labels), repeatably.

    `pixels` counts each class in each frame, and `rare` is the share of crops that are aimed at a class.
    """

    frames: Frames
    pixels: NDArray[np.int64]
    positions: Sequence[int]
    size: int
    crop: Size
    settings: Augmentation
    rare: float
    seed: tuple[int, ...]

    def __call__(self, step: int) -> tuple[list[Tensor], Tensor]:
        rng = np.random.default_rng([*self.seed, 0, step])
        samples = [self._sample(step * self.size + i, rng) for i in range(self.size)]
        batches = [np.stack(arrays) for arrays in zip(*samples, strict=True)]
        mix(batches, self.settings.mix, rng)
        *pictures, labels = map(torch.from_numpy, batches)
        return pictures, labels

    def _sample(self, count: int, rng: Generator) -> list[Reading]:
        if rng.random() < self.rare:
            return self._crop(*self._rare(rng), rng)
        epoch, place = divmod(count, len(self.frames))
        order = np.random.default_rng([*self.seed, 1, epoch]).permutation(len(self.frames))
        return self._crop(int(order[place]), None, rng)

    def _rare(self, rng: Generator) -> tuple[int, int]:
        """A frame and a class in it: rarer classes more often, and then frames that have more of it."""
        totals = self.pixels.sum(axis=0)
        odds = (totals > 0) * np.maximum(totals, 1e-4 * totals.sum()) ** -0.25
        wanted = rng.choice(len(odds), p=odds / odds.sum())
        odds = np.sqrt(self.pixels[:, wanted])
        return int(rng.choice(len(odds), p=odds / odds.sum())), int(wanted)

    def _crop(self, index: int, wanted: int | None, rng: Generator) -> list[Reading]:
        readings, labels, camera = self.frames[index]
        focus = None
        if wanted is not None and (places := np.flatnonzero(labels == wanted)).size:
            row, column = divmod(int(rng.choice(places)), labels.shape[1])
            focus = column, row
        view = random_view(size_of(labels), self.crop, focus, self.settings, rng)
        pictures = []
        for position in self.positions:
            sensor, reading = self.frames.sensors[position], readings[position]
            if rng.random() < self.settings.degrade:
                reading = spoil(reading, sensor, position == self.positions[0], rng)
            picture = warp_picture(encode(reading, sensor, camera), view, self.crop)
            if sensor.kind == "image":
                picture = relight(picture, self.settings, rng)
            pictures.append(mirror(picture, sensor) if view[0, 0] < 0 else picture)
        return [*pictures, warp_labels(labels, view, self.crop)]
