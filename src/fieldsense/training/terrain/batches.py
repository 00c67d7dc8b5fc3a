"""Batches of clips, with noise mixed in as in the thesis's section 3.2.4."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fieldsense.datasets.terrain.noise import Noises, piece
from fieldsense.datasets.terrain.stretches import STILL, Stretch
from fieldsense.formats.audio import Sound
from fieldsense.runtime.manifest import TerrainManifest
from fieldsense.sensors.noise import as_loud_as, mix
from fieldsense.sensors.sound import resample
from fieldsense.training.terrain.config import Noise

_STILL_SHARE = 0.1
"""Of the windows, how many are pauses or noise alone."""
_CHANGE = 0.05
"""The chance that the terrain changes between two clips of a window."""


class Places:
    """Where the clips of each class start. A long stretch is drawn more often, but not in proportion."""

    def __init__(self, stretches: Sequence[Stretch], manifest: TerrainManifest) -> None:
        self._starts: dict[int, list[tuple[Stretch, NDArray[np.float64]]]] = {}
        for stretch in stretches:
            starts, levels = stretch.clips(manifest.clip_s)
            labels = stretch.labels(starts, manifest.clip_s)
            useful = (labels != STILL) | (levels > manifest.mute_db)  # quieter pauses never reach the network
            for label in np.unique(labels[useful]).tolist():
                self._starts.setdefault(label, []).append((stretch, starts[useful & (labels == label)]))
        self.labels = sorted(self._starts.keys() - {STILL})
        self.has_pauses = STILL in self._starts
        self._ends = {
            label: np.sqrt([len(s) for _, s in own]).cumsum() for label, own in self._starts.items()
        }

    def draw(self, label: int, rng: np.random.Generator) -> tuple[Stretch, float]:
        ends = self._ends[label]
        stretch, starts = self._starts[label][ends.searchsorted(rng.uniform(0, ends[-1]))]
        return stretch, max(starts[rng.integers(len(starts))] + rng.uniform(-0.05, 0.05), stretch.start_s)


class Batches:
    """Gives a step's (N, W, samples) clips and (N, W) targets, in which 0 is no terrain.

    `noises` are at `rate`.
    """

    def __init__(
        self,
        places: Places,
        manifest: TerrainManifest,
        size: int,
        noises: Noises,
        rate: int,
        noise: Noise,
        seed: tuple[int, ...],
    ) -> None:
        self._places, self._manifest, self._size, self._seed = places, manifest, size, seed
        self._noises, self._noise, self._length = list(noises.values()), noise, round(manifest.clip_s * rate)
        self._concentration = [noise.concentration.get(name, 1) for name in noises]

    def __call__(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([*self._seed, step])
        shares = rng.dirichlet(self._concentration)
        clips, labels = zip(*(self._window(rng, shares) for _ in range(self._size)), strict=True)
        return torch.from_numpy(np.array(clips, np.float32)), torch.tensor(labels) + 1

    def _window(self, rng: np.random.Generator, shares: NDArray[np.float64]) -> tuple[list[Sound], list[int]]:
        count, still = self._manifest.window, rng.random() < _STILL_SHARE
        noise = piece(self._noises[rng.choice(len(shares), p=shares)], count * self._length, rng)
        clips, labels = self._clips(rng, still and self._places.has_pauses)
        sound = np.concatenate(clips)
        if still and self._noise.share and not (self._places.has_pauses and rng.random() < 0.5):
            sound, labels = as_loud_as(noise, sound), [STILL] * count
        elif rng.random() < self._noise.share:
            sound = mix(sound, noise, rng.normal(self._noise.snr_db, self._noise.spread_db))
        return [resample(clip, self._manifest.samples) for clip in sound.reshape(count, -1)], labels

    def _clips(self, rng: np.random.Generator, paused: bool) -> tuple[list[Sound], list[int]]:
        clip_s, count = self._manifest.clip_s, self._manifest.window
        clips: list[Sound] = []
        labels: list[int] = []
        while len(clips) < count:
            label = STILL if paused else self._places.labels[rng.integers(len(self._places.labels))]
            stretch, first_s = self._places.draw(label, rng)
            first_s = min(first_s, stretch.end_s - clip_s)
            fitting = int((stretch.end_s - first_s) / clip_s + 1e-6)
            starts = first_s + clip_s * np.arange(min(count - len(clips), fitting, rng.geometric(_CHANGE)))
            clips += [resample(stretch.heard.sound(start_s, clip_s), self._length) for start_s in starts]
            labels += stretch.labels(starts, clip_s).tolist()
        return clips, labels
