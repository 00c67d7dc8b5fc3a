"""Labels, and the way along the trail that they show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import Plan
from fieldsense.reports.pictures import paint
from fieldsense.robot.continuity import Leaps, Repeats, odom_from_base
from fieldsense.robot.messages import Level, Status, header, image, occupancy_grid
from fieldsense.robot.readings import Frame
from fieldsense.robot.rig import DEPTH, as_seen
from fieldsense.robot.stages.base import NotYetError, Scene, Stage, Wiring
from fieldsense.robot.trail import NO_SENSOR, TrailFollower, TrailSettings
from fieldsense.runtime.segmentation import Segmentation, Segmenter
from fieldsense.sensors.alignment import align
from fieldsense.sensors.health import fault
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Sensor

FAILED, FROZEN = "perception failed", "frozen sensor"
NO_DEPTH, NO_ODOMETRY, NO_CALIBRATION = "no depth", "no odometry", "no calibration"


def calibrated(model: Segmenter, cameras: Mapping[str, Camera], main: str) -> Segmenter:
    """The model for a robot's own cameras."""
    sensors = tuple(as_seen(sensor, cameras, main) for sensor in model.manifest.sensors)
    return Segmenter(model.manifest.model_copy(update={"sensors": sensors}), model.graph, cameras.get(main))


def depth_sensors(model: Segmenter) -> dict[str, Sensor]:
    return {sensor.name: sensor for sensor in model.manifest.sensors if sensor.kind == "depth"}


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
        self._off = {name for name, topic in topics.items() if not topic}
        self._expected = [name for name in model.sensors if name not in self._off]
        self._cameras: Mapping[str, Camera] = {}
        self._follower: tuple[object, TrailFollower] | None = None
        self._depth, self._had_depth = next(iter(depth_sensors(model)), DEPTH.name), False
        self._repeats, self._leaps = Repeats(), Leaps(trail.max_age_s if trail else 0)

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

    def _wait(self, frame: Frame, wiring: Wiring) -> None:
        wiring.scene.labels = None
        self._steer(NO_CALIBRATION, frame, wiring)

    def _steer(self, plan: Plan | str, frame: Frame, wiring: Wiring) -> None:
        if not self._trail:
            return
        if isinstance(plan, str):
            wiring.heartbeat.withhold(plan)
            wiring.scene.plan = wiring.heartbeat.plan
            return
        wiring.heartbeat.offer(plan, frame.message)
        wiring.scene.plan = plan
        if grid := plan.grid:
            wiring.send("grid", lambda: occupancy_grid(header(frame.stamp_ns, frame.rig.frames.base), grid))

    def _plan(self, trail: TrailSettings, frame: Frame, result: Segmentation, scene: Scene) -> Plan | str:
        """Or why there is none: without the depth or odometry that it has had, it would lose obstacles."""
        scene.camera = camera = self._mounted(frame, result)
        follower, depth_m = self._follower_for(trail, frame, camera), self._depth_m(frame, result, camera)
        reckons = "odometry" not in self._off and frame.rig.has_odometry
        pose = odom_from_base(frame.rig, frame.stamp_ns) if reckons else None
        if pose is not None and self._leaps.before(pose, frame.stamp_ns):
            follower.reset()
        self._had_depth |= depth_m is not None
        self.aids = (
            self._aid("depth", self._depth, depth_m is not None, self._had_depth),
            self._aid("odometry", "odometry", pose is not None, reckons),
        )
        if self._frozen(trail, frame, result, depth_m is not None):
            return Plan.stopped(FROZEN)
        if depth_m is None and self._had_depth:
            return NO_DEPTH
        if pose is None and reckons:
            return NO_ODOMETRY
        return follower(result.labels, depth_m, result.confidence if trail.min_confidence else None, pose)

    def _aid(self, name: str, sensor: str, used: bool, known: bool) -> Status:
        if used or sensor in self._off:
            return Status(f"trail {name}", Level.OK, "used" if used else "off")
        return Status(f"trail {name}", Level.STALE if known else Level.WARN, "lost" if known else "none")

    def _frozen(self, trail: TrailSettings, frame: Frame, result: Segmentation, has_depth: bool) -> bool:
        """Depth, or all that the labels come from. The model only knows one that stands while others move."""
        watched = {*result.sensors}
        if has_depth or (self._had_depth and result.faults.get(self._depth) == "frozen"):
            watched.add(self._depth)
        still = {
            name
            for name in watched
            if (pixels := frame.pixels(name)) is not None
            and self._repeats.still_s(name, pixels, frame.message.taken_s) >= trail.max_age_s
        }
        return self._depth in still or still.issuperset(result.sensors)

    def _follower_for(self, trail: TrailSettings, frame: Frame, camera: Camera) -> TrailFollower:
        """Its memory outlasts a camera that turns, but not a lens or a mounting that was only assumed."""
        belief = camera.model_copy(update={"base_from_camera": None}), frame.rig.tf_answered
        if not self._follower or self._follower[0] != belief:
            self._follower = belief, TrailFollower(trail, self._model.classes, camera)
        follower = self._follower[1]
        if not np.allclose(np.array(follower.camera.base_from_camera), np.array(camera.base_from_camera)):
            follower.remount(camera)
        return follower

    def _mounted(self, frame: Frame, result: Segmentation) -> Camera:
        trained = self._model.manifest.camera
        if not (camera := frame.cameras.get(frame.rig.main) or trained):
            raise NotYetError("`trail` needs the camera's calibration. Publish camera_info, or add `camera`.")
        if (mounting := frame.base_from_camera(trained)) is None:
            raise NotYetError(
                f"`trail` needs the place of {frame.frame_id} in {frame.rig.frames.base}. "
                "Publish it on tf, or add a line such as `mounting: {z_m: 1.1, pitch_deg: 10}`."
            )
        placed = {"base_from_camera": tuple(map(tuple, mounting.tolist()))}
        return camera.model_copy(update={"size": camera.size or size_of(result.labels), **placed})

    def _depth_m(self, frame: Frame, result: Segmentation, camera: Camera) -> NDArray[Any] | None:
        """On the labels' grid. The follower can use depth even where the model does not."""
        own = depth_sensors(self._model).get(self._depth)
        sensor = own or as_seen(DEPTH, frame.cameras, frame.rig.main)
        if (pixels := frame.pixels(sensor.name)) is None or sensor.name in result.faults:
            return None
        reading = sensor.reading(pixels, frame.scales([sensor.name])[sensor.name])
        if not own and fault(reading, sensor):
            return None
        return align({sensor.name: reading}, [sensor], camera, size_of(result.labels))[sensor.name][..., 0]
