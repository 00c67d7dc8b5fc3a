"""Which pixels of a mapping frame lie on things that can move, and so mark no place."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.labels import marking
from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.engines.graph import Graph
from fieldsense.errors import InputError
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.runtime.segmentation import Segmenter

log = logging.getLogger(__name__)

_USUAL = re.compile(
    "(animal|bicycle|bicyclist|bike|bus|car|cart|cloud|cyclist|human|motorcycle|pedestrian|people|person|"
    "rider|sky|train|truck|vehicle)(e?s)?",
    re.IGNORECASE,
)


def movers(data: LocalizationData, folder: Path | None) -> Callable[[Frame], NDArray[np.bool_] | None]:
    """By a frame's labels, or if it has none, by those of the segmentation model in `folder`."""
    named, model, lock = data.description.movable, _segmenter(folder) if folder else None, threading.Lock()

    def table(classes: Sequence[str]) -> NDArray[np.bool_]:
        chosen = [name for name in classes if (_USUAL.fullmatch(name) if named is None else name in named)]
        if chosen:
            log.info("Not mapped, as they can move: %s.", ", ".join(chosen))
        return marking(classes, chosen)

    own, models = table(data.classes), table(model.classes if model else ())
    if model and not models.any():
        raise InputError(
            f"No class of {folder} is known to move. Name some in {data.description.path}, "
            f"in both `classes` and `movable`, as in `movable: [{model.classes[-1]}]`. Or remove --from."
        )

    def movable(frame: Frame) -> NDArray[np.bool_] | None:
        if frame.labels is not None or not model:
            return None if frame.labels is None else own[frame.labels]
        with lock:
            model.reset()
            return models[model(rgb=frame.rgb).labels]

    return movable


def _segmenter(folder: Path) -> Segmenter:
    manifest = manifest_of(SegmentationManifest, folder)
    if "rgb" not in (sensor.name for sensor in manifest.sensors):
        raise InputError(f"{folder} does not read rgb. Give --from a model that does.")
    return Segmenter(manifest, Graph(folder, choose(folder, manifest)))
