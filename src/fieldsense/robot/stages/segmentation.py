"""Labels, and the way along the trail that they show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import Plan
from fieldsense.reports.pictures import paint
from fieldsense.robot.messages import Level, Status, header, image, occupancy_grid
from fieldsense.robot.readings import Frame
from fieldsense.robot.rig import DEPTH, as_seen
from fieldsense.robot.stages.base import Scene, Stage, Wiring
from fieldsense.robot.trail import NO_SENSOR, TrailFollower, TrailSettings
from fieldsense.runtime.segmentation import Segmentation, Segmenter
from fieldsense.sensors.alignment import align
from fieldsense.sensors.health import fault
from fieldsense.sensors.sizes import size_of

FAILED = "perception failed"
_ODOMETRY_SLACK_S = 0.05


def calibrated(model: Segmenter, cameras: Mapping[str, Camera], main: str) -> Segmenter:
    """The model for a robot's own cameras."""
    sensors = tuple(as_seen(sensor, cameras, main) for sensor in model.manifest.sensors)
    return Segmenter(model.manifest.model_copy(update={"sensors": sensors}), model.graph, cameras.get(main))


def depth_sensors(model: Segmenter) -> list[str]:
    return [sensor.name for sensor in model.manifest.sensors if sensor.kind == "depth"]


class SegmentationStage(Stage):
    task = "segmentation"

    def __init__(
        self, model: Segmenter, trail: TrailSettings | None, topics: Mapping[str, str | None]
    ) -> None:
        super().__init__()
        self._trained = self._model = model
        self._trail, self.placed, self.needs = trail, bool(trail), model.sensors
        self.outputs = ("labels", "labels_color", "confidence", *(("grid", "path") if trail else ()))
        self.helpers = ("depth", "odometry") if trail else ()
        self._expected = [name for name in model.sensors if topics.get(name, True)]
        self._cameras: Mapping[str, Camera] = {}
        self._follower: tuple[Camera, TrailFollower] | None = None

    def _work(self, frame: Frame, wiring: Wiring) -> Status | None:
        if frame.cameras != self._cameras:
            self._cameras, self._model = (
                frame.cameras,
                calibrated(self._trained, frame.cameras, frame.rig.main),
            )
        model, send, scene = self._model, wiring.send, wiring.scene
        given = {name: pixels for name in self.needs if (pixels := frame.pixels(name)) is not None}
        absent = {
            name: "damaged" if name in frame.damaged else "missing"
            for name in self._expected
            if name not in given
        }
        if not given:
            self._steer(Plan.stopped(NO_SENSOR), frame, wiring)
            self.status, scene.labels = Status(self.task, Level.ERROR, NO_SENSOR, absent), None
            return None
        result = model(given, stamp=frame.stamp_ns / 1e9, scales=frame.scales(depth_sensors(model)))
        if self._trail:
            plan = (
                self._plan(self._trail, frame, result, scene) if result.sensors else Plan.stopped(NO_SENSOR)
            )
            self._steer(plan, frame, wiring)
        head, faults = frame.header, {**absent, **result.faults}
        send("labels", lambda: image(head, result.labels))
        send("labels_color", lambda: image(head, paint(result.labels, model.colors)))
        send("confidence", lambda: image(head, np.rint(result.confidence * 255).astype(np.uint8)))
        scene.labels, scene.classes, scene.colors = result.labels, model.classes, model.colors
        if not result.sensors:
            return Status(self.task, Level.ERROR, NO_SENSOR, faults)
        return self._health(faults, sensors=",".join(result.sensors), classes=",".join(model.classes))

    def _fail(self, frame: Frame, wiring: Wiring) -> None:
        wiring.scene.labels = None
        self._steer(Plan.stopped(FAILED), frame, wiring)

    def _steer(self, plan: Plan, frame: Frame, wiring: Wiring) -> None:
        if not self._trail:
            return
        wiring.heartbeat.offer(plan, frame.message)
        wiring.scene.plan = plan
        if grid := plan.grid:
            wiring.send("grid", lambda: occupancy_grid(header(frame.stamp_ns, frame.rig.frames.base), grid))

    def _plan(self, trail: TrailSettings, frame: Frame, result: Segmentation, scene: Scene) -> Plan:
        scene.camera = camera = self._mounted(frame, result)
        if not self._follower or self._follower[0] != camera:
            self._follower = camera, TrailFollower(trail, self._model.classes, camera)
        return self._follower[1](
            result.labels,
            self._depth_m(frame, result, camera),
            result.confidence if trail.min_confidence else None,
            frame.rig.odom_from_base(frame.stamp_ns, _ODOMETRY_SLACK_S),
        )

    def _mounted(self, frame: Frame, result: Segmentation) -> Camera:
        trained = self._model.manifest.camera
        if not (camera := frame.cameras.get(frame.rig.main) or trained):
            raise InputError("`trail` needs the camera's calibration. Publish camera_info, or add `camera`.")
        if (mounting := frame.base_from_camera(trained)) is None:
            raise InputError(
                f"`trail` needs the place of {frame.frame_id} in {frame.rig.frames.base}. "
                "Publish it on tf, or add a line such as `mounting: {z_m: 1.1, pitch_deg: 10}`."
            )
        placed = {"base_from_camera": tuple(map(tuple, mounting.tolist()))}
        return camera.model_copy(update={"size": camera.size or size_of(result.labels), **placed})

    def _depth_m(self, frame: Frame, result: Segmentation, camera: Camera) -> NDArray[Any] | None:
        """On the labels' grid. The follower can use depth even where the model does not."""
        own = [sensor for sensor in self._model.manifest.sensors if sensor.kind == "depth"]
        sensor = own[0] if own else as_seen(DEPTH, frame.cameras, frame.rig.main)
        if (pixels := frame.pixels(sensor.name)) is None or sensor.name in result.faults:
            return None
        reading = sensor.reading(pixels, frame.scales([sensor.name])[sensor.name])
        if not own and fault(reading, sensor):
            return None
        return align({sensor.name: reading}, [sensor], camera, size_of(result.labels))[sensor.name][..., 0]
