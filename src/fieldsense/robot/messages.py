"""The ROS messages that we send, each built once in a form that rosbags, rospy and rclpy all fill from."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldsense.geometry.plans import Grid
from fieldsense.geometry.poses import Pose, quat_xyzw

IMAGE, DIAGNOSTICS, TIME, HEADER = (
    "sensor_msgs/Image",
    "diagnostic_msgs/DiagnosticArray",
    "builtin_interfaces/Time",
    "std_msgs/Header",
)
TYPES = {
    "labels": IMAGE,
    "labels_color": IMAGE,
    "confidence": IMAGE,
    "motion": IMAGE,
    "terrain": DIAGNOSTICS,
    "pose": "geometry_msgs/PoseWithCovarianceStamped",
    "odometry": "nav_msgs/Odometry",
    "grid": "nav_msgs/OccupancyGrid",
    "path": "nav_msgs/Path",
    "diagnostics": DIAGNOSTICS,
}
"""Of each output."""

Make = Callable[[str, dict[str, Any]], Any]
"""From a type and its finished fields to one library's message."""


class Msg:
    """Every field, by its ROS 2 name. Arrays of numbers are flat NumPy arrays."""

    __slots__ = "fields", "type"

    def __init__(self, type: str, /, **fields: Any) -> None:
        self.type, self.fields = type, fields

    def build(self, make: Make) -> Any:
        return make(self.type, {name: _built(value, make) for name, value in self.fields.items()})


def _built(value: Any, make: Make) -> Any:
    if isinstance(value, list):
        return [one.build(make) for one in value]
    return value.build(make) if isinstance(value, Msg) else value


class Level(IntEnum):
    """A DiagnosticStatus's. It is a byte, which the libraries take in different ways."""

    OK, WARN, ERROR, STALE = range(4)


@dataclass(frozen=True)
class Status:
    name: str
    level: Level
    text: str
    values: Mapping[str, object] = field(default_factory=dict)


def header(stamp_ns: int, frame_id: str) -> Msg:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Msg(HEADER, stamp=Msg(TIME, sec=sec, nanosec=nanosec), frame_id=frame_id)


def image(head: Msg, pixels: NDArray[np.uint8]) -> Msg:
    """Of (H, W), or of (H, W, 3) in RGB order."""
    height, width = pixels.shape[:2]
    return Msg(
        IMAGE,
        header=head,
        height=height,
        width=width,
        encoding="mono8" if pixels.ndim == 2 else "rgb8",
        is_bigendian=0,
        step=pixels[0].nbytes,
        data=pixels.ravel(),
    )


def occupancy_grid(head: Msg, grid: Grid) -> Msg:
    height, width = grid.cells.shape
    info = Msg(
        "nav_msgs/MapMetaData",
        map_load_time=head.fields["stamp"],
        resolution=float(grid.resolution_m),
        width=width,
        height=height,
        origin=_flat_pose(*grid.origin_xy, 0),
    )
    return Msg(TYPES["grid"], header=head, info=info, data=grid.cells.ravel())


def path(head: Msg, waypoints: NDArray[np.float64]) -> Msg:
    """Of (N, 3) x, y and yaw."""
    poses = [Msg("geometry_msgs/PoseStamped", header=head, pose=_flat_pose(*one)) for one in waypoints]
    return Msg(TYPES["path"], header=head, poses=poses)


def pose(head: Msg, frame_from_body: Pose, covariance: NDArray[np.float64]) -> Msg:
    return Msg(TYPES["pose"], header=head, pose=_uncertain(frame_from_body, covariance))


def odometry(
    head: Msg,
    child: str,
    frame_from_child: Pose,
    covariance: NDArray[np.float64],
    twist: NDArray[np.float64],
    twist_covariance: NDArray[np.float64],
) -> Msg:
    """`twist` is the child's velocity and rate of turn, on its own axes."""
    linear, angular = (_xyz("Vector3", part) for part in (twist[:3], twist[3:]))
    moving = Msg(
        "geometry_msgs/TwistWithCovariance",
        twist=Msg("geometry_msgs/Twist", linear=linear, angular=angular),
        covariance=twist_covariance.ravel(),
    )
    placed = _uncertain(frame_from_child, covariance)
    return Msg(TYPES["odometry"], header=head, child_frame_id=child, pose=placed, twist=moving)


def diagnostics(head: Msg, statuses: Iterable[Status], hardware: str = "") -> Msg:
    status = [
        Msg(
            "diagnostic_msgs/DiagnosticStatus",
            level=one.level,
            name=one.name,
            message=one.text,
            hardware_id=hardware,
            values=[Msg("diagnostic_msgs/KeyValue", key=k, value=str(v)) for k, v in one.values.items()],
        )
        for one in statuses
    ]
    return Msg(DIAGNOSTICS, header=head, status=status)


def _uncertain(matrix: Pose, covariance: NDArray[np.float64]) -> Msg:
    placed = _pose(matrix[:3, 3], quat_xyzw(matrix))
    return Msg("geometry_msgs/PoseWithCovariance", pose=placed, covariance=covariance.ravel())


def _flat_pose(x: float, y: float, yaw: float) -> Msg:
    return _pose((x, y, 0), (0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))


def _pose(position: ArrayLike, turn_xyzw: ArrayLike) -> Msg:
    return Msg(
        "geometry_msgs/Pose", position=_xyz("Point", position), orientation=_xyz("Quaternion", turn_xyzw)
    )


def _xyz(kind: str, numbers: ArrayLike) -> Msg:
    return Msg(
        f"geometry_msgs/{kind}", **dict(zip("xyzw", np.asarray(numbers, float).tolist(), strict=False))
    )
