"""What the models are given: a frame of several sensors, or a chunk of sound."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import depth_scale_of, image_of
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.robot.messages import Msg, header
from fieldsense.robot.rig import Rig
from fieldsense.streams.messages import Message, seconds

_ODOMETRY_SLACK_S = 0.002


@dataclass(frozen=True, eq=False)
class Heard(Message):
    taken_s: float = 0
    """When it was taken, in the `seconds` of our clock."""


@dataclass(frozen=True)
class Chunk:
    message: Heard
    info: Any
    """The latest AudioInfo, if there was one."""


class Frame:
    """Images of one time, by sensor. They are decoded on request, so a dropped frame costs nothing."""

    def __init__(
        self, images: Mapping[str, Heard], frame_id: str, rig: Rig, scales: Mapping[str, float]
    ) -> None:
        self.images, self.frame_id, self.rig, self.stated_scales = images, frame_id, rig, scales
        self.message = next(iter(images.values()))
        self.stamp_ns, self.cameras = self.message.stamp_ns, rig.cameras
        self.damaged: dict[str, str] = {}
        self._pixels: dict[str, NDArray[Any]] = {}
        self._lock = threading.Lock()

    @property
    def header(self) -> Msg:
        return header(self.stamp_ns, self.frame_id)

    @property
    def name(self) -> str:
        return f"{seconds(self.stamp_ns):f}"

    def pixels(self, sensor: str) -> NDArray[Any] | None:
        """None if the frame lacks that image, or it is `damaged`. Any thread may call it."""
        with self._lock:
            if sensor in self.images and sensor not in self._pixels and sensor not in self.damaged:
                try:
                    self._pixels[sensor] = image_of(self.images[sensor].body)
                except InputError as error:
                    self.damaged[sensor] = f"{self.images[sensor].topic}: {error}"
            return self._pixels.get(sensor)

    def decoded(self) -> dict[str, NDArray[Any]]:
        """All of its images, or an InputError."""
        every = {sensor: pixels for sensor in self.images if (pixels := self.pixels(sensor)) is not None}
        if self.damaged:
            raise InputError(f"At {self.name}, {next(iter(self.damaged.values()))}")
        return every

    def scales(self, depth_sensors: Iterable[str] = ("depth",)) -> dict[str, float]:
        """Metres per unit, of those that the frame has."""
        return {
            name: self.stated_scales.get(name) or depth_scale_of(pixels)
            for name in depth_sensors
            if (pixels := self.pixels(name)) is not None
        }

    def base_from_camera(self, trained: Camera | None) -> Pose | None:
        """As the robot tells it, or as it was in training if the robot never has."""
        told = self.rig.base_from_camera(self.frame_id, self.stamp_ns)
        return self.rig.assume(trained) if told is None else told

    def odom_from_camera(self, trained: Camera | None) -> Pose | None:
        """None rather than a pose from another moment, which would make the whole scene seem to move."""
        base = self.rig.odom_from_base(self.stamp_ns, _ODOMETRY_SLACK_S)
        return (
            None if base is None or (mounting := self.base_from_camera(trained)) is None else base @ mounting
        )
