"""The mask of what moves."""

from collections.abc import Mapping

import numpy as np

from fieldsense.geometry.camera import Camera
from fieldsense.robot.messages import Status, image
from fieldsense.robot.readings import Frame
from fieldsense.robot.rig import DEPTH, as_seen
from fieldsense.robot.stages.base import Stage, Wiring
from fieldsense.runtime.motion import MotionDetector


def calibrated(model: MotionDetector, cameras: Mapping[str, Camera]) -> MotionDetector:
    """The model for a robot's own cameras."""
    depth = as_seen(model.manifest.depth or DEPTH, cameras, "rgb")
    return MotionDetector(model.manifest.model_copy(update={"depth": depth}), model.graph, cameras.get("rgb"))


def helpers(topics: Mapping[str, str | None]) -> tuple[str, ...]:
    """A stereo pair's other half is used only if its topic is named."""
    return ("depth", "odometry", "right") if topics.get("right") else ("depth", "odometry")


class MotionStage(Stage):
    task, needs, outputs, placed = "motion", ("rgb",), ("motion",), True

    def __init__(self, model: MotionDetector, topics: Mapping[str, str | None]) -> None:
        super().__init__()
        self._trained = self._model = model
        self.helpers = helpers(topics)
        self._cameras: Mapping[str, Camera] = {}

    def _work(self, frame: Frame, wiring: Wiring) -> Status | None:
        if (rgb := frame.pixels("rgb")) is None:
            wiring.scene.moving = None
            return None
        if frame.cameras != self._cameras:
            self._cameras, self._model = frame.cameras, calibrated(self._trained, frame.cameras)
        result = self._model(
            rgb,
            stamp=frame.stamp_ns / 1e9,
            depth=frame.pixels("depth"),
            right=frame.pixels("right"),
            pose=frame.odom_from_camera(self._model.manifest.camera),
            scales=frame.scales(),
        )
        wiring.send("motion", lambda: image(frame.header, result.moving * np.uint8(255)))
        wiring.scene.moving = result.moving
        return self._health(result.faults, ego=result.ego)
