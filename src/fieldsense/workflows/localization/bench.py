"""`bench` for localisation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.runtime.choice import Probe, choices
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.localization.base import Localizer
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.sensors.scale import parse_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.sensors.spec import RGB
from fieldsense.workflows.localization.load import localizer
from fieldsense.workflows.timing import Bench, Timing, plausible_frame

_SHAKE, _SWING = 0.01, 0.15
"""Shifts from frame to frame, as shares of the width."""


def bench(
    model: Path | str, size: str | Size | None, engine: str | None, threads: int | None, seconds: float
) -> Bench:
    """A map is timed on one of its own views: while it moves a little, a lot, and alone on each engine."""
    folder = Path(model)
    manifest = manifest_of(LocalizationManifest, folder)
    size = parse_size(size) if size else manifest.size
    if manifest.regression and size != manifest.size:
        raise InputError(f"{folder} runs only at {size_text(manifest.size)}. Train one with that --size.")
    camera = manifest.camera and manifest.camera.resized(size)
    manifest = manifest.model_copy(update={"size": size, "camera": camera})
    models = [localizer(manifest, Graph(folder, one, threads)) for one in choices(folder, manifest, engine)]
    stranger = plausible_frame(RGB, size)

    def timed(model: Localizer, case: str, frames: Sequence[NDArray[Any]]) -> Timing:
        stream = cycle(frames)

        def call() -> None:
            if len(frames) == 1:
                model.reset()
            model(next(stream))

        return replace(Timing.of(model.engine, ("rgb",), timings_ms(call, seconds)), case=case)

    if manifest.regression:
        return Bench(
            str(model), size_text(size), threads or cores(), [timed(m, "", [stranger] * 2) for m in models]
        )
    view = cv2.resize(Probe.load(folder).inputs["frame"][0], size, interpolation=cv2.INTER_CUBIC)
    shaken, swung = (np.roll(view, round(share * size[0]), axis=1) for share in (_SHAKE, _SWING))
    timings = [
        timed(models[0], "followed", [view, shaken]),
        timed(models[0], "matched anew", [view, swung]),
        *(timed(one, "found", [view]) for one in models),
        timed(models[0], "lost", [stranger]),
    ]
    return Bench(str(model), size_text(size), threads or cores(), timings)
