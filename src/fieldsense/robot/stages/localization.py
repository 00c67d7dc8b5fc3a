"""The pose in the map, and visual odometry."""

import numpy as np

from fieldsense.geometry.conventions import Convention
from fieldsense.geometry.poses import Pose, inverse
from fieldsense.robot import messages
from fieldsense.robot.messages import Level, Status, header
from fieldsense.robot.readings import Frame
from fieldsense.robot.reckoning import Placed, Reckoner, spread
from fieldsense.robot.stages.base import Stage, Wiring
from fieldsense.runtime.localization.base import Localizer, Location

_BODY_FROM_OPTICAL = Convention(axes="ros").read(np.eye(4))
_UNKNOWN_M, _UNKNOWN_DEG = 1e3, 180


class LocalizationStage(Stage):
    """Poses are the base's. With no mounting known they are the camera's, with x ahead and z up."""

    task, needs, outputs, placed = "localization", ("rgb",), ("pose", "odometry"), True

    def __init__(self, model: Localizer) -> None:
        super().__init__()
        self._model, self._reckoner, self._stamp_ns = model, Reckoner(), 0

    def _work(self, frame: Frame, wiring: Wiring) -> Status | None:
        scene, frames = wiring.scene, frame.rig.frames
        if (rgb := frame.pixels("rgb")) is None:
            return None
        found = self._model(rgb, stamp=frame.stamp_ns / 1e9, camera=frame.cameras.get("rgb"))
        seconds, self._stamp_ns = (frame.stamp_ns - self._stamp_ns) / 1e9, frame.stamp_ns
        scene.located, scene.map_from_body = found.state, None
        if found.state == "lost":
            return Status(self.task, Level.ERROR, "lost", found.faults)

        mounting = frame.base_from_camera(self._model.manifest.camera)
        if mounting is None and frame.rig.tf_answered:  # the camera's pose would pass for the base's
            return Status(self.task, Level.ERROR, "no mounting", found.faults)
        child = frames.base if mounting is not None else _body_frame(frame.frame_id)
        camera_from_body = inverse(_BODY_FROM_OPTICAL if mounting is None else mounting)
        if found.world_from_camera is not None:
            covariance = self._usual("median") if found.covariance is None else found.covariance
            map_from_world = _BODY_FROM_OPTICAL if frames.map_axes == "opencv" else np.eye(4)
            body = Placed(found.world_from_camera, covariance).moved(map_from_world, camera_from_body)
            wiring.send("pose", lambda: messages.pose(header(frame.stamp_ns, frames.map), *body))
            scene.map_from_body = body.pose
        if found.previous_from_current is not None and seconds > 0:
            step = Placed(found.previous_from_current, self._step_covariance(found))
            step = step.moved(inverse(camera_from_body), camera_from_body)
            travelled, head = self._reckoner.add(step), header(frame.stamp_ns, frames.visual_odom)
            wiring.send("odometry", lambda: messages.odometry(head, child, *travelled, *step.twist(seconds)))
        return self._health(found.faults, state=found.state, quality=f"{found.quality:.2f}", pose_of=child)

    def _step_covariance(self, found: Location) -> Pose:
        """A step between two fixes has the errors of both."""
        if found.covariance is None or found.world_from_camera is None:
            return self._usual("rpe")
        fix = Placed(found.world_from_camera, 2 * found.covariance)
        return fix.moved(inverse(found.world_from_camera), np.eye(4)).covariance

    def _usual(self, kind: str) -> Pose:
        """A regressor cannot tell its error, so that on validation data stands in."""
        errors = self._model.manifest.validation
        return spread(errors.get(f"{kind}_m", _UNKNOWN_M), errors.get(f"{kind}_deg", _UNKNOWN_DEG))


def _body_frame(optical: str) -> str:
    """By REP 103's names."""
    return optical.replace("_optical", "") if "_optical" in optical else f"{optical}_body"
