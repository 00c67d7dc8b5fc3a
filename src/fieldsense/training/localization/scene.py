"""The posed training frames of a place, ready to be drawn from."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.reports.progress import tracked
from fieldsense.runtime.localization.lens import camera_for, pinhole, redrawn, sampling
from fieldsense.sensors.holes import fill_holes
from fieldsense.sensors.sizes import resize, resize_nearest, size_of
from fieldsense.sensors.spec import RGB
from fieldsense.streams.sequences import Shot
from fieldsense.training.localization.views import Source

_BYTES_A_PIXEL = 27
"""Of the view, for a source with its depth and points."""
_LEAST_MEASURED = 0.2
"""With less, most of a frame's filled depth would be a guess."""


class Scene:
    """Frames go by their places in `shots`. `poses` are about `origin`, so that 32 bits hold them anywhere.

    `distances_m` has each frame's median depth, or 0. `neighbours` has the frames just before and after each.
    """

    def __init__(
        self,
        data: LocalizationData,
        runs: Sequence[Sequence[Shot]],
        wanted: Collection[Shot],
        view: Camera,
        origin: Sequence[float],
        calibrated: bool,
        room_bytes: float,
    ) -> None:
        assert view.size
        self._data, self.view, self.calibrated = data, view, calibrated
        self.shots = [shot for run in runs for shot in run if shot in wanted]
        self.poses = np.array([shot.world_from_camera for shot in self.shots])
        self.poses[:, :3, 3] -= origin
        places = {shot: i for i, shot in enumerate(self.shots)}
        self.pairs = [
            (places[a], places[b]) for run in runs for a, b in pairwise(run) if a in places and b in places
        ]
        self.neighbours: list[list[int]] = [[] for _ in self.shots]
        for a, b in self.pairs:
            self.neighbours[a].append(b)
            self.neighbours[b].append(a)

        room = int(room_bytes / (_BYTES_A_PIXEL * view.size[0] * view.size[1]))
        self.source = lru_cache(room)(self._read)
        self.distances_m, self.class_pixels = np.zeros(len(self)), np.zeros(len(data.classes), np.int64)
        for i in tracked(range(len(self)), len(self), "Reading frames"):
            source = self.source(i)
            if source.depth_m is not None:
                self.distances_m[i] = np.median(source.depth_m)
            if source.labels is not None:
                self.class_pixels += np.bincount(source.labels.ravel(), minlength=256)[: len(data.classes)]

    def __len__(self) -> int:
        return len(self.shots)

    @property
    def usual_distance_m(self) -> float:
        """0 if no frame has depth."""
        return float(np.median(self.distances_m[self.distances_m > 0])) if self.distances_m.any() else 0

    def picture(self, index: int) -> NDArray[np.uint8]:
        """A frame as the network is given it."""
        return redrawn(self.source(index).rgb, self.source(index).camera, self.view)

    def nearest(self, pose: Pose, distance_m: float) -> NDArray[np.intp]:
        """The frames, in order of how like this pose's their sight of things that far away is."""
        offsets = (self.poses[:, :3, 3] - pose[:3, 3]) / distance_m
        aims = offsets + self.poses[:, :3, 2] - pose[:3, 2]
        return np.argsort(np.square(aims).sum(1) + np.square(offsets).sum(1) / 4)

    def _read(self, index: int) -> Source:
        frame = self._data.read(self.shots[index])
        known = frame.camera if self.calibrated else None
        camera = sampling(camera_for(size_of(frame.rgb), known), self.view)
        assert camera.size
        flat, depth_m, labels = pinhole(camera), None, None
        if known and frame.depth_m is not None:
            small = resize_nearest(frame.depth_m.reshape(frame.depth_m.shape[:2]), camera.size)
            measured = redrawn(small, camera, flat, 0)
            if np.mean(measured > 0) >= _LEAST_MEASURED:
                depth_m = fill_holes(measured[..., None])[..., 0]
        if frame.labels is not None:
            labels = redrawn(resize_nearest(frame.labels, camera.size), camera, flat, UNKNOWN)
        rgb = redrawn(resize(frame.rgb, RGB, camera.size), camera, flat)
        return Source(rgb, flat, self.poses[index], depth_m, labels)
