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
from fieldsense.engines.variants import callers
from fieldsense.geometry.camera import Camera
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.sensors.alignment import align
from fieldsense.sensors.derived import Deriver
from fieldsense.sensors.encoding import encode, mirror
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, resize_nearest, size_of
from fieldsense.sensors.spec import Reading
from fieldsense.streams.parallel import map_ahead
from fieldsense.training.augment import mix, random_view, relight, spoil, warp_labels, warp_picture
from fieldsense.training.config import Augmentation


class Scaled(NamedTuple):
    """A frame at the working scale."""

    readings: list[Reading]
    labels: NDArray[np.uint8]
    camera: Camera | None


class Frames:
    """Labelled frames as a model's streams, at its working scale. Up to `cache_bytes` stay in memory."""

    def __init__(
        self,
        data: SegmentationData,
        frames: Sequence[Frame],
        manifest: SegmentationManifest,
        derive: Deriver,
        cache_bytes: float,
    ) -> None:
        self.sensors = manifest.streams
        self._data, self._frames, self._manifest, self._derive = data, frames, manifest, derive
        self._cache: dict[int, Scaled] = {}
        self._room = cache_bytes

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Scaled:
        return self._cache.get(index) or self._keep(index, self._load(index))

    def fill(self) -> None:
        """Cache now, so that worker processes share one copy."""
        for index, scaled in enumerate(map_ahead(self._load, range(len(self)), callers())):
            self._keep(index, scaled)
            if self._room < 0:
                return

    def _keep(self, index: int, scaled: Scaled) -> Scaled:
        self._room -= sum(array.nbytes for array in (*scaled.readings, scaled.labels))
        if self._room >= 0:
            self._cache[index] = scaled
        return scaled

    def _load(self, index: int) -> Scaled:
        stored, camera = self._manifest.sensors, self._data.camera
        sample = self._data.read(self._frames[index], stored)
        size = working_size(sample.size, self._manifest.size)
        readings = self._derive(align(sample.readings, stored, camera, size), camera)
        streams = [readings[sensor.name] for sensor in self.sensors]
        return Scaled(streams, resize_nearest(sample.labels, size), camera and camera.resized(sample.size))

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
            if sensor.is_photo:
                picture = relight(picture, self.settings, rng)
            pictures.append(mirror(picture, sensor) if view[0, 0] < 0 else picture)
        return [*pictures, warp_labels(labels, view, self.crop)]
