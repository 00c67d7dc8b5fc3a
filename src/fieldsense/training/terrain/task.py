"""Terrain as a task of the training job."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.stretches import (
    read_split,
    set_aside,
    silence_levels,
    usual_clip_s,
)
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays, callers
from fieldsense.errors import InputError
from fieldsense.networks.terrain.base import TerrainNetwork
from fieldsense.reports.progress import duration
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import Manifest, TerrainManifest
from fieldsense.runtime.terrain import INPUTS, OUTPUTS, TerrainClassifier
from fieldsense.scoring.terrain import LOUD_NOISE, Listener
from fieldsense.streams.folders import audio_files
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.optimizers import make_optimizer
from fieldsense.training.terrain.augment import augmented
from fieldsense.training.terrain.batches import Batches, Places
from fieldsense.training.terrain.config import Noise, TerrainConfig
from fieldsense.training.terrain.start import starting_network, training_noises

log = logging.getLogger(__name__)

_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 30, 1000, 20_000
_THESIS_STEPS = 350_000
_LATER_SHARE, _LATER_RATE = 0.3, 0.1
"""Of noise-aware training as a second stage. The thesis gives the rate, and not the length."""
_CURVE_WINDOWS, _CALIBRATION_WINDOWS = 128, 128


class TerrainTask:
    config_type = TerrainConfig
    tolerance = 0.015

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine, self._data = request, machine, TerrainData(request.dataset)
        data, config = self._data, request.config
        if request.size or request.sensors:
            raise InputError(f"{data.root} is sound, which has no --size and no --sensors. Leave them out.")
        start = manifest_of(TerrainManifest, request.start) if request.start else None
        recordings = data.recordings("train")
        classes, rate = data.classes(recordings), min(one.info.rate for one in recordings)
        if any(one.info.rate > rate for one in recordings):
            lowest = next(one.path for one in recordings if one.info.rate == rate)
            log.warning("The model will hear only what %d Hz can hold, since %s has that rate.", rate, lowest)
        torch.manual_seed(request.seed)
        network, architecture = starting_network(request, start, classes, rate, usual_clip_s(recordings))
        self.network, clip_s = network, network.options["clip_s"]
        self.config: TerrainConfig = config.for_model(architecture.name)

        train = read_split(data, "train", classes, clip_s, config.cache_gb * 2**30)
        if audio_files(data.root / "val"):
            self._val = read_split(data, "val", classes, clip_s)
        else:
            train, self._val = set_aside(train, classes, clip_s)
        floor_db, mute_db = silence_levels(train, clip_s)
        memory = network.memory()
        self.manifest = TerrainManifest(
            architecture=architecture,
            classes=classes,
            colors=data.colors(classes),
            synthetic=data.synthetic,
            rate=rate,
            samples=network.samples,
            clip_s=clip_s,
            hop_s=_hop_s(config, start, architecture.name, clip_s, memory is not None),
            window=network.window,
            memory=() if memory is None else memory.shape,
            floor_db=floor_db,
            mute_db=mute_db,
        )
        self.usual_outputs: tuple[str, ...] = OUTPUTS[: 1 + (memory is not None)]
        self.frames: dict[str, Sequence[str]] = {
            split: [one.name for one in own] for split, own in (("train", train), ("val", self._val))
        }
        self._places, self._held = Places(train, self.manifest), Places(self._val, self.manifest)
        if absent := [name for label, name in enumerate(classes) if label not in self._places.labels]:
            log.warning(
                "These classes have no sound in train, and will not be learnt: %s.", ", ".join(absent)
            )
        if absent := [classes[label] for label in self._places.labels if label not in self._held.labels]:
            log.warning("These classes are not in validation: %s.", ", ".join(absent))
        self._noise_rate, window_s = min(rate, network.rate), clip_s * network.window
        self._noises = training_noises(config, window_s, self._noise_rate, request.seed)
        checksums = [zlib.crc32(sound.data) for sounds in self._noises.values() for sound in sounds]
        self.fingerprint = repr(
            ([(s.heard.digest, s.label) for s in train], checksums, start and start.training)
        )

        seconds = sum(one.seconds for one in train)
        by_data = int(
            np.clip(_EPOCHS * seconds / window_s / self.config.batch_size, _LEAST_STEPS, _MOST_STEPS)
        )
        self.default_steps = (
            round(_THESIS_STEPS * sum(stage.share for stage in self.stages()))
            if config.recipe == "thesis"
            else by_data
        )
        amounts = duration(seconds), duration(sum(one.seconds for one in self._val))
        log.info(
            "Training %s on %s of sound, with %s for validation. %s.", architecture.name, *amounts, machine
        )

    def stages(self) -> list[Stage]:
        noise = self.config.noise
        if not (noise.later and noise.share):
            return [self._stage(self.manifest.architecture.name, noise, 1, 1)]
        return [
            self._stage("clean", Noise(share=0), 1, 1),
            self._stage("noisy", noise, _LATER_SHARE, _LATER_RATE),
        ]

    def settle(self) -> None:
        """The weights stay as they were trained."""

    def attach(self, folder: Path) -> None:
        """The graph is all that it needs."""

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        return _Step(self.network), list(self._inputs(2)), self.usual_outputs

    def calibration(self) -> Iterator[Arrays]:
        return self._inputs(min(_CALIBRATION_WINDOWS, self.config.check_frames))

    def scores(self, graph: Graph) -> list[float]:
        """As recorded, and in noise as loud as the wheels."""
        checked = self._checked(self.manifest, graph)
        return [checked.accuracy(), checked.accuracy(LOUD_NOISE)]

    def finish(
        self, manifest: TerrainManifest, folder: Path, history: list[dict[str, Any]]
    ) -> tuple[Manifest, str]:
        graph = Graph(folder, choose(folder, manifest), callers=callers())
        manifest = manifest.model_copy(update={"temperature": self._checked(manifest, graph).temperature()})
        listener = Listener(TerrainClassifier(manifest, graph), self._val)
        evaluation, answers = listener.evaluate(str(self._request.out), self._data, "val")
        found = {"accuracy": evaluation.accuracy, "recording_accuracy": evaluation.recording_accuracy}
        log.info(
            "Validation accuracy: %.1f%% per window, %.1f%% per recording%s",
            *(100 * value for value in found.values()),
            " (synthetic)" * manifest.synthetic,
        )
        return manifest.model_copy(update={"validation": found}), listener.report(
            evaluation, answers, history
        )

    def _checked(self, manifest: TerrainManifest, graph: Graph) -> Listener:
        return Listener(TerrainClassifier(manifest, graph), self._val).sample(self.config.check_frames)

    def _batches(self, places: Places, size: int, noise: Noise, name: str) -> Batches:
        seed = self._request.seed, zlib.crc32(name.encode())
        return Batches(places, self.manifest, size, self._noises, self._noise_rate, noise, seed)

    def _inputs(self, count: int) -> Iterator[Arrays]:
        """As the graph meets them: each clip with the memory of the ones before it."""
        clips = self._batches(self._places, count, self.config.noise, "inputs")(0)[0].flatten(end_dim=1)
        memory = [] if (start := self.network.memory()) is None else [start]
        for clip in clips[:count, None]:
            yield {name: value.numpy() for name, value in zip(INPUTS, [clip, *memory], strict=False)}
            with torch.no_grad():
                memory = memory and list(self.network.step(clip, *memory)[1:])

    def _stage(self, name: str, noise: Noise, share: float, rate: float) -> Stage:
        network, config = self.network, self.config
        count = min(_CURVE_WINDOWS, config.check_frames)
        held, wanted = self._batches(self._held, count, Noise(share=0), "curve")(0)

        def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
            logits = network.scores(augmented(batch[0], network.front, config.augmentation))
            return F.cross_entropy(
                logits.flatten(end_dim=1), batch[1].flatten(), label_smoothing=config.smoothing
            )

        def score() -> dict[str, float]:
            said = network(held.to(self._machine.device))[:, -1].argmax(dim=1).cpu()
            return {"accuracy": (said == wanted[:, -1]).float().mean().item()}

        return Stage(
            name=name,
            module=network,
            batch=self._batches(self._places, config.batch_size, noise, name),
            loss=loss,
            optimizer=partial(make_optimizer, network, config, self._machine, rate),
            score=score,
            schedule=config.schedule,
            share=share,
        )


class _Step(nn.Module):
    def __init__(self, network: TerrainNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, clip: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        return self.network.step(clip, *memory)


def _hop_s(
    config: TerrainConfig, start: TerrainManifest | None, name: str, clip_s: float, remembers: bool
) -> float:
    if config.hop_s and (config.hop_s > clip_s or (remembers and config.hop_s != clip_s)):
        rule = "equal to" if remembers else "at most"
        raise InputError(
            f"For {name}, hop_s must be {rule} clip_s, which is {clip_s:g}. Correct it or remove it."
        )
    if start and start.clip_s == clip_s:
        return config.hop_s or start.hop_s
    return config.hop_s or (max(clip_s / 2, 0.05) if name == "fast" else clip_s)
