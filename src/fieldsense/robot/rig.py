"""Where the robot's cameras are and how they see, from robot.yaml, camera_info, tf and odometry."""

import logging
import threading
from collections.abc import Mapping

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import camera_of
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.robot.config import Frames, Mounting
from fieldsense.sensors.spec import Sensor
from fieldsense.streams.messages import Message
from fieldsense.streams.topics import is_rectified
from fieldsense.streams.transforms import Transforms, frame_from_optical

log = logging.getLogger(__name__)

DEPTH = Sensor(name="depth", kind="depth", channels=1, dtype="float32")
_MOUNTING_SLACK_S = 0.5


class Rig:
    """What is stated of the `main` sensor's camera overrules what is heard. Any thread may call it."""

    def __init__(
        self, main: str, frames: Frames, camera: Camera | None = None, mounting: Mounting | None = None
    ) -> None:
        self.main, self.frames, self._camera = main, frames, camera
        self._mounting = mounting.base_from_camera if mounting else mounting_of(camera)
        self._cameras: dict[str, Camera | None] = {}
        self._tf, self._odometry, self._lock = Transforms(), Transforms(), threading.Lock()
        self._odometer: tuple[str, str] | None = None
        self.tf_answered = self.assumed = False
        """Whether tf has ever given the mounting, and whether training's has ever stood in."""

    def hear_camera(self, sensor: str, images: str, info: Message) -> None:
        try:
            self._cameras[sensor] = camera_of(info.body, is_rectified(images))
        except InputError as error:
            if sensor not in self._cameras and not self._camera:
                log.warning("%s: %s The model's own camera is assumed.", info.topic, error)
            self._cameras[sensor] = None

    def hear_transforms(self, message: Message) -> None:
        with self._lock:
            self._tf.add(message)

    def hear_odometry(self, message: Message) -> None:
        with self._lock:
            self._odometer = message.frame_id, getattr(message.body, "child_frame_id", "") or self.frames.base
            self._odometry.link(*self._odometer, message.body, message.stamp_ns)

    @property
    def cameras(self) -> Mapping[str, Camera]:
        """By sensor, of those that are known."""
        known = {**self._cameras, self.main: self._camera or self._cameras.get(self.main)}
        return {sensor: camera for sensor, camera in known.items() if camera}

    @property
    def has_odometry(self) -> bool:
        """Whether any has been heard, however late."""
        with self._lock:
            return bool(self._odometer) or self._tf.lookup(self.frames.odom, self.frames.base) is not None

    def assume(self, trained: Camera | None) -> Pose | None:
        """Training's mounting, unless tf has shown that this robot has one of its own."""
        if self.tf_answered or (mounting := mounting_of(trained)) is None:
            return None
        if not self.assumed:
            log.warning("The camera is taken to be mounted as in training, until tf says otherwise.")
        self.assumed = True
        return mounting

    def base_from_camera(self, frame_id: str, stamp_ns: int) -> Pose | None:
        if self._mounting is not None:
            return self._mounting
        if frame_id.lstrip("/") == self.frames.base:  # an image's frame is an optical one, and this is not
            return None
        with self._lock:
            placed = self._tf.lookup(self.frames.base, frame_id, stamp_ns, _MOUNTING_SLACK_S)
            self.tf_answered |= placed is not None
        return None if placed is None else placed @ frame_from_optical(frame_id, placed)

    def odom_from_base(self, stamp_ns: int, slack_s: float) -> Pose | None:
        with self._lock:
            if not self._odometer:
                return self._tf.lookup(self.frames.odom, self.frames.base, stamp_ns, slack_s)
            odom_from_child = self._odometry.lookup(*self._odometer, stamp_ns, slack_s)
            child_from_base = self._tf.lookup(self._odometer[1], self.frames.base, stamp_ns, slack_s)
        return (
            None if odom_from_child is None or child_from_base is None else odom_from_child @ child_from_base
        )


def mounting_of(camera: Camera | None) -> Pose | None:
    return np.array(camera.base_from_camera) if camera and camera.base_from_camera else None


def as_seen(sensor: Sensor, cameras: Mapping[str, Camera], main: str) -> Sensor:
    """With the camera that the robot says it has. A registration from training holds more, and is kept."""
    if sensor.registration or not {sensor.name, main} <= cameras.keys():
        return sensor
    own = cameras[sensor.name]
    return sensor.model_copy(update={"camera": None if cameras[main].same_view(own) else own})
