"""`bench`: how long a frame takes on this machine."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import cores
from fieldsense.runtime.choice import choices
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.sensors.scale import parse_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.workflows.timing import Bench, Timing, plausible_frame


def bench(
    model: Path | str, size: str | Size | None, engine: str | None, threads: int | None, seconds: float
) -> Bench:
    folder = Path(model)
    manifest = manifest_of(SegmentationManifest, folder)
    size = parse_size(size) if size else manifest.size
    # Frames of any shape, already on one grid.
    sensors = tuple(
        sensor.model_copy(update={"camera": None, "registration": None}) for sensor in manifest.sensors
    )
    resized = manifest.model_copy(update={"size": size, "sensors": sensors})
    frames = {sensor.name: plausible_frame(sensor, size) for sensor in sensors}
    for pair in (sensor.sources for sensor in manifest.derived if sensor.method == "stereo"):
        if frames.keys() >= {*pair.values()}:
            frames[pair["right"]] = _seen_from_the_right(frames[pair["right"]])

    variants = choices(folder, manifest, engine)

    def timed(segmenter: Segmenter, used: tuple[str, ...]) -> Timing:
        times = timings_ms(partial(segmenter, {name: frames[name] for name in used}), seconds)
        return Timing.of(segmenter.engine, used, times)

    timings = [timed(Segmenter(resized, Graph(folder, one, threads)), tuple(frames)) for one in variants]
    best = Segmenter(resized, Graph(folder, variants[0], threads))
    timings += [timed(best, used) for used in best.fallbacks]
    return Bench(str(model), size_text(size), threads or cores(), timings)


def _seen_from_the_right(frame: NDArray[Any]) -> NDArray[Any]:
    """Matching takes longer the nearer things are. This is a wall at a tenth of the width in disparity."""
    return np.roll(frame, -(frame.shape[1] // 10), axis=1)
