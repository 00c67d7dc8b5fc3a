"""Every answer drawn over the camera's frame, and a video of that."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fieldsense.reports.motion_pictures import show_moving
from fieldsense.reports.pictures import Picture, overlay
from fieldsense.reports.trail_pictures import over_frame, top_view
from fieldsense.robot.readings import Frame
from fieldsense.robot.stages.base import Scene
from fieldsense.robot.trail import TrailSettings
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.video import writing_video

_LONGEST_PAUSE_S = 2


def photo(frame: Frame | None) -> Picture | None:
    """The frame's first image that can be read. One that is not of 8 bits is stretched over them."""
    for sensor in frame.images if frame else ():
        if frame and (pixels := frame.pixels(sensor)) is not None:
            if pixels.dtype != np.uint8:
                finite = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
                pixels = (255 * (finite - finite.min()) / (np.ptp(finite) or 1)).astype(np.uint8)
            return pixels.repeat(3 // pixels.shape[2], axis=2)
    return None


def caption(scene: Scene) -> str:
    place = "" if scene.map_from_body is None else " at {:.1f}, {:.1f}".format(*scene.map_from_body[:2, 3])
    return " | ".join(filter(None, [scene.terrain, scene.located and scene.located + place]))


def draw(picture: Picture, scene: Scene, trail: TrailSettings | None) -> Picture:
    """With `trail`, the ground is shown from above beside it."""
    if scene.labels is not None:
        picture = overlay(picture, scene.labels, scene.colors)
    if scene.moving is not None:
        picture = show_moving(picture, scene.moving)
    scale, corner = len(picture) / 600, (len(picture) // 36, len(picture) * 35 // 36)
    for color, thickness in ((0, 0, 0), 3), ((255, 255, 255), 1):
        cv2.putText(picture, caption(scene), corner, 0, scale, color, thickness, cv2.LINE_AA)
    if not (trail and scene.plan):
        return picture
    if scene.camera:
        picture = over_frame(picture, scene.plan, scene.camera, trail.width_m)
    return np.hstack([picture, top_view(scene.plan, len(picture), trail.width_m)])


class OverlayVideo:
    """The first frame opens the file, on `stack`. If `timed`, frames repeat or drop to keep to `rate`."""

    def __init__(
        self,
        path: Path,
        rate: float,
        timed: bool,
        trail: TrailSettings | None,
        stack: ExitStack,
        sealed: bool,
    ) -> None:
        self._path, self._rate, self._timed, self._trail, self._stack = path, rate, timed, trail, stack
        self._write: Any = None
        self._reached, self._sealed = 0, sealed

    def __call__(self, scene: Scene) -> None:
        slot = round(scene.stamp_ns / 1e9 * self._rate)
        if (self._timed and slot == self._reached) or (picture := photo(scene.frame)) is None:
            return
        picture = draw(picture, scene, self._trail)
        repeats = min(max(slot - self._reached, 1), round(_LONGEST_PAUSE_S * self._rate))
        if not self._write:
            video = writing_video(self._path, size_of(picture), self._rate, self._sealed)
            self._write = self._stack.enter_context(video)
            repeats = 1
        for _ in range(repeats if self._timed else 1):
            self._write(picture)
        self._reached = slot
