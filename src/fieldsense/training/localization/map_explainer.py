"""What a map relies on in a frame, and the embedding of its place network's features."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.metrics.pose_explanation import Activations, Insight, likeness
from fieldsense.reports.progress import tracked
from fieldsense.runtime.localization.mapped import MapLocalizer
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.sequences import Shot
from fieldsense.training.localization.explainer import embedding


class MapExplainer:
    def __init__(self, folder: Path, model: MapLocalizer, data: LocalizationData) -> None:
        self._folder, self._model, self._data = folder, model, data

    def insight(self, embedded: Sequence[Shot], shown: Sequence[Shot]) -> Insight:
        frames = (self._data.read(shot, only_rgb=True) for shot in embedded)
        looks = np.array(
            [self._model.look(one.rgb) for one in tracked(frames, len(embedded), "Embedding")], float
        )
        return Insight(
            model=str(self._folder),
            colors=(),
            embedding=embedding(looks),
            likeness=likeness(looks, np.array([shot.world_from_camera for shot in embedded])[:, :3, 3]),
            frames=[self._landmarks(shot) for shot in shown],
        )

    def _landmarks(self, shot: Shot) -> Activations:
        frame = self._data.read(shot, self._model.manifest.size, only_rgb=True)
        self._model.reset()
        landmarks, (width, height) = self._model(frame.rgb, camera=frame.camera).landmarks, size_of(frame.rgb)
        counts = np.histogramdd(landmarks[:, ::-1], (height, width), [(0, height), (0, width)])[0]
        density = cv2.GaussianBlur(counts, (0, 0), width / 60)
        shares = np.sqrt(density / (density.max() or 1), dtype=np.float32)
        return Activations(shot.title, frame.rgb, {f"{len(landmarks)} landmarks": shares}, None)
