"""`bench` for motion."""

from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import cores
from fieldsense.geometry.camera import Camera
from fieldsense.runtime.choice import choices
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import MotionManifest
from fieldsense.runtime.motion import MotionDetector
from fieldsense.sensors.scale import parse_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.sensors.spec import RGB
from fieldsense.workflows.timing import Bench, Timing, plausible_frame

_SHIFT_PX = 3


def bench(
    model: Path | str, size: str | Size | None, engine: str | None, threads: int | None, seconds: float
) -> Bench:
    """Flow and its suppression are timed too: from a camera alone on each engine, then with depth."""
    folder = Path(model)
    manifest = manifest_of(MotionManifest, folder)
    size = width, height = parse_size(size) if size else manifest.size
    camera = Camera(fx=width, fy=width, cx=width / 2, cy=height / 2, size=size)
    manifest = manifest.model_copy(update={"size": size, "camera": camera, "depth": None})
    frames = cycle([np.roll(plausible_frame(RGB, size), shift, axis=1) for shift in (0, _SHIFT_PX)])
    flow: dict[str, Any] = (
        {"flow": np.full((height, width, 2), _SHIFT_PX, np.float32)} if manifest.flow == "stored" else {}
    )

    def timed(graph: Graph, **given: Any) -> Timing:
        call: Any = partial(MotionDetector(manifest, graph), **flow | given)
        return Timing.of(
            graph.variant.name, ("rgb", *flow, *given), timings_ms(lambda: call(next(frames)), seconds)
        )

    variants = choices(folder, manifest, engine)
    timings = [timed(Graph(folder, variant, threads)) for variant in variants]
    ground = np.linspace(20, 2, height, dtype=np.float32)[:, None].repeat(width, axis=1)
    timings.append(timed(Graph(folder, variants[0], threads), depth=ground))
    return Bench(str(model), size_text(size), threads or cores(), timings)
