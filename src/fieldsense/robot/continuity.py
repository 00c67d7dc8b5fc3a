"""What only a run of frames shows: a sensor that stands still, and odometry that is late or leaps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.poses import Pose, inverse
from fieldsense.robot.rig import Rig
from fieldsense.sensors.health import signature

_SLACK_S, _LEADS_NS = 0.05, (100_000_000, 250_000_000)
_LEAP, _LEAP_PER_S = 0.3, 3.0  # in metres, and in radians
_REWIND_S = 1.0


class Repeats:
    def __init__(self) -> None:
        self._first: dict[str, tuple[bytes, float]] = {}

    def still_s(self, sensor: str, pixels: NDArray[Any], now_s: float) -> float:
        """For how long it has sent this very image."""
        seen = signature(pixels)
        if sensor not in self._first or self._first[sensor][0] != seen:
            self._first[sensor] = seen, now_s
        return now_s - self._first[sensor][1]


class Leaps:
    """The robot is stopped `coast_s` into a gap, so what moves it farther than that is not our driving."""

    def __init__(self, coast_s: float) -> None:
        self._coast_s = coast_s
        self._last: tuple[Pose, int] | None = None

    def before(self, pose: Pose, stamp_ns: int) -> bool:
        """Whether time or place has leapt since the last call."""
        last, self._last = self._last, (pose, stamp_ns)
        if not last:
            return False
        step, seconds = inverse(last[0]) @ pose, (stamp_ns - last[1]) / 1e9
        moved = max(float(np.linalg.norm(step[:3, 3])), abs(math.atan2(step[1, 0], step[0, 0])))
        return seconds < -_REWIND_S or moved > _LEAP + _LEAP_PER_S * min(abs(seconds), self._coast_s)


def odom_from_base(rig: Rig, stamp_ns: int) -> Pose | None:
    """Odometry that is a little late is taken to go on as it went."""
    if (pose := rig.odom_from_base(stamp_ns, _SLACK_S)) is not None:
        return pose
    for lead_ns in _LEADS_NS:
        last, earlier = (rig.odom_from_base(stamp_ns - steps * lead_ns, 0) for steps in (1, 2))
        if last is not None and earlier is not None:
            return last @ inverse(earlier) @ last
    return None
