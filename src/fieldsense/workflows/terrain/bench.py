"""`bench` for terrain."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fieldsense.engines.graph import timings_ms
from fieldsense.engines.variants import cores
from fieldsense.runtime.choice import choices
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import TerrainManifest
from fieldsense.workflows.terrain.load import load


@dataclass(frozen=True)
class WindowTiming:
    """A new chunk in to its window out, through the Python call. `real_time` is how many times as fast."""

    engine: str
    median_ms: float
    p95_ms: float
    real_time: float


@dataclass(frozen=True)
class TerrainBench:
    """Of chunks of `chunk_s` at `rate`. The first timing is of what `load` would use."""

    model: str
    chunk_s: float
    rate: int
    threads: int
    timings: list[WindowTiming]


def bench(model: Path | str, engine: str | None, threads: int | None, seconds: float) -> TerrainBench:
    manifest, rng = manifest_of(TerrainManifest, Path(model)), np.random.default_rng(0)
    length, loudness = round(manifest.hop_s * manifest.rate), 10 ** (manifest.floor_db / 20 + 1)
    chunk, timings = rng.normal(0, loudness, length).astype(np.float32), []
    for variant in choices(Path(model), manifest, engine):
        classifier = load(model, variant.name, threads)
        classifier(np.resize(chunk, round(manifest.clip_s * manifest.rate) + length // 2), manifest.rate)
        times = timings_ms(partial(classifier, chunk, manifest.rate), seconds)
        median, p95 = np.percentile(times, (50, 95)).tolist()
        timings.append(WindowTiming(variant.name, median, p95, float(1000 * manifest.hop_s / times.mean())))
    return TerrainBench(str(model), manifest.hop_s, manifest.rate, threads or cores(), timings)
