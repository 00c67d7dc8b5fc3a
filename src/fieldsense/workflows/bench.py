"""`bench`: how long a frame takes on this machine."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import cores
from fieldsense.formats.documents import write_json
from fieldsense.formats.outputs import claim
from fieldsense.runtime.choice import choose, ranking
from fieldsense.runtime.folder import read_manifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.sensors.alignment import Size, size_text
from fieldsense.sensors.scale import parse_size
from fieldsense.sensors.spec import Sensor


@dataclass(frozen=True)
class Timing:
    """Frames in to full-size labels out, through the Python call."""

    engine: str
    sensors: tuple[str, ...]
    median_ms: float
    p95_ms: float
    frames_per_s: float


@dataclass(frozen=True)
class Bench:
    """The first timing is of what `load` would use, with all sensors."""

    model: str
    size: str
    threads: int
    timings: list[Timing]


def bench(
    model: Path | str,
    *,
    size: str | Size | None = None,
    engine: str | None = None,
    threads: int | None = None,
    seconds: float = 1.5,
    json: Path | str | None = None,
    force: bool = False,
) -> Bench:
    """Time each sound variant, and each sensor alone, with frames and network both at `size`.

    `size` is by default the model's working size. Each timing takes `seconds`.
    """
    folder = Path(model)
    if json:
        claim(Path(json), force)
    manifest = read_manifest(folder)
    size = parse_size(size) if size else manifest.size
    # Frames of any shape, already on one grid.
    sensors = tuple(sensor.model_copy(update={"camera": None}) for sensor in manifest.sensors)
    resized = manifest.model_copy(update={"size": size, "sensors": sensors})
    frames = {sensor.name: plausible_frame(sensor, size) for sensor in sensors}

    variants = [choose(folder, manifest, engine)]
    if not engine:
        variants = [variant for variant in ranking(folder, manifest) if variant.runs_here()]
    cases = [(variant, tuple(frames)) for variant in variants]
    cases += [(variants[0], (name,)) for name in frames if len(frames) > 1]
    timings = []
    for variant, used in cases:
        segmenter = Segmenter(resized, Graph(folder, variant, threads))
        times = timings_ms(partial(segmenter, {name: frames[name] for name in used}), seconds)
        median, p95 = np.percentile(times, (50, 95)).tolist()
        timings.append(Timing(variant.name, used, median, p95, float(1000 / times.mean())))
    result = Bench(str(model), size_text(size), threads or cores(), timings)
    if json:
        write_json(Path(json), asdict(result), force)
    return result


def plausible_frame(sensor: Sensor, size: Size) -> NDArray[Any]:
    """Smooth blotches in the sensor's own type and range. Pure noise would be left out as a dead sensor."""
    blotches = np.random.default_rng(0).uniform(0.1, 0.9, (4, 6, sensor.channels))
    low, high = sensor.span
    values = low + (high - low) * cv2.resize(blotches, size)
    return (values / (sensor.scale or 1) if sensor.dtype != "float32" else values).astype(sensor.dtype)
