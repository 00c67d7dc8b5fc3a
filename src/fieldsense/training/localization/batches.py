"""Batches of pairs of views. Either of a pair is the other's previous frame, so each is encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, quat_xyzw
from fieldsense.sensors.sizes import Size, resize_nearest
from fieldsense.training.augment import relight
from fieldsense.training.localization.config import Views
from fieldsense.training.localization.scene import Scene
from fieldsense.training.localization.views import View, render

_SOURCES, _CANDIDATES = 3, 12


class Batch(NamedTuple):
    """Arrays, which the loader makes tensors. Poses are (N, 7).

    Each frame's previous one is at its place in `partners`: itself, if it starts a stream. It `follows` that
    one, unless the camera was carried from there.
    """

    rgb: Any
    poses: Any
    partners: Any
    follows: Any
    depth_m: Any
    labels: Any
    aside: Any
    """(N, 2): what each crop adds to the rays of the middle one."""


def as_vector(pose: Pose) -> NDArray[np.float32]:
    return np.concatenate([pose[:3, 3], quat_xyzw(pose)]).astype(np.float32)


@dataclass(frozen=True)
class Batches:
    """`slack` is how far a crop may lie from the frame's middle, and `apart` the share of unrelated pairs."""

    scene: Scene
    size: int
    slack: Size
    settings: Views
    apart: float
    seed: Sequence[int]

    def __call__(self, step: int) -> Batch:
        rng, pairs = np.random.default_rng([*self.seed, step]), (self.size + 1) // 2
        related = rng.random(pairs) >= self.apart
        made = [self._pair(together, rng) for together in related]
        drawn = [one for _, both in made for one in both]
        places, related = np.arange(2 * pairs), related.repeat(2)
        # Of unrelated frames, half start a stream and half were carried off.
        first = rng.random(2 * pairs) < np.where(related, self.settings.first, 0.5)
        # Consecutive frames have the same light, or the odometry would be lost in its changes.
        looks = map(np.random.default_rng, rng.integers(2**32, size=2 * pairs)[places - places % 2 * related])
        return Batch(
            np.stack([self._picture(view, look) for (_, view), look in zip(drawn, looks, strict=True)]),
            np.stack([as_vector(pose) for pose, _ in drawn]),
            np.where(first, places, places ^ 1),
            related | first,
            np.stack([view.depth_m for _, view in drawn]),
            np.stack([view.labels for _, view in drawn]),
            np.repeat([self._aside(camera) for camera, _ in made], 2, axis=0),
        )

    def _pair(self, related: bool, rng: Generator) -> tuple[Camera, list[tuple[Pose, View]]]:
        scene, first = self.scene, int(rng.integers(len(self.scene)))
        change, camera = self._change(first, 1, rng), self._crop(rng)
        if not related:
            second = int(rng.integers(len(scene)))
            return camera, [
                self._view(first, change, camera, rng),
                self._view(second, self._change(second, 1, rng), camera, rng),
            ]
        second = int(rng.choice(scene.neighbours[first] or [first]))
        own = self._change(second, self.settings.wobble, rng)
        return camera, [self._view(first, change, camera, rng), self._view(second, change @ own, camera, rng)]

    def _change(self, index: int, strength: float, rng: Generator) -> Pose:
        """A move in the frame's own axes. It steps aside, looks back at what it saw, and turns a little."""
        settings, distance_m, change = self.settings, self.scene.distances_m[index], np.eye(4)
        strength *= rng.uniform(0.3, 1.4) * self.scene.calibrated
        step = rng.normal(0, strength * settings.shift, 3) * bool(distance_m)
        turn = rng.normal(0, strength * np.radians(settings.turn_deg), 3) + np.array([step[1], -step[0], 0])
        change[:3] = np.column_stack([cv2.Rodrigues(turn)[0], step * distance_m])
        return change

    def _crop(self, rng: Generator) -> Camera:
        view, (across, down) = self.scene.view, rng.uniform(-1, 1, 2) * self.slack
        return view.model_copy(update={"cx": view.cx + across, "cy": view.cy + down})

    def _aside(self, crop: Camera) -> NDArray[np.float32]:
        view = self.scene.view
        return np.array([(view.cx - crop.cx) / view.fx, (view.cy - crop.cy) / view.fy], np.float32)

    def _view(self, index: int, change: Pose, camera: Camera, rng: Generator) -> tuple[Pose, View]:
        scene, chosen = self.scene, [index]
        pose = scene.poses[index] @ change
        if not (distance_m := scene.distances_m[index]):
            pose[:3, 3] = scene.poses[index, :3, 3]
        elif self.settings.shift or self.settings.turn_deg:
            near = scene.nearest(pose, distance_m)[:_CANDIDATES]
            chosen += rng.permutation(near[near != index])[: _SOURCES - 1].tolist()
        return pose, render([scene.source(i) for i in chosen], camera, pose)

    def _picture(self, view: View, rng: Generator) -> NDArray[np.uint8]:
        """What no frame saw, and a patch now and then, show something else: so will a robot's frames."""
        rgb, blank, (height, width) = view.rgb, ~view.seen, view.seen.shape
        if rng.random() < self.settings.hide:
            rows, columns = (rng.uniform(0.15, 0.45, 2) * (height, width)).astype(int)
            top, left = rng.integers((height - rows, width - columns))
            blank[top : top + rows, left : left + columns] = True
            view.labels[blank], view.depth_m[blank] = 255, 0
        other = self.scene.source(int(rng.integers(len(self.scene)))).rgb
        cv2.copyTo(cv2.flip(resize_nearest(other, (width, height)), 0), blank.view(np.uint8), rgb)
        return relight(rgb, self.settings.light, rng)
