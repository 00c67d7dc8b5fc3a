"""Trail following: labels in, a grid of traversability and waypoints out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import Grid, Plan
from fieldsense.geometry.poses import Pose
from fieldsense.robot.trail_settings import TrailSettings

__all__ = ["BLOCKED", "NO_SENSOR", "NO_TRAIL", "Grid", "Plan", "TrailFollower", "TrailSettings"]

NO_SENSOR, NO_TRAIL, BLOCKED = "no usable sensor", "no trail", "blocked"


class TrailFollower:
    def __init__(self, settings: TrailSettings, classes: Sequence[str], camera: Camera) -> None:
        self.settings = settings

    def __call__(
        self,
        labels: NDArray[np.uint8],
        depth_m: NDArray[Any] | None = None,
        confidence: NDArray[Any] | None = None,
        odom_from_base: Pose | None = None,
    ) -> Plan:
        """Each frame is (H, W), at any size of the camera's shape. `odom_from_base` is (4, 4), at their stamp."""
        return Plan.stopped(NO_TRAIL)

    def reset(self) -> None:
        """Forget the ground that has left the view."""
