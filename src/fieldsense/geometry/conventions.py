"""The ways in which people write a pose, and how each becomes ours."""

from itertools import product
from typing import Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from fieldsense.geometry.poses import Pose, inverse, pose_from, quat_xyzw

Direction = Literal["camera-to-world", "world-to-camera"]
Axes = Literal["opencv", "opengl", "ros"]
Order = Literal["xyzw", "wxyz"]

_AXES_FROM_OPENCV: dict[Axes, Pose] = {
    "opencv": np.eye(4),
    "opengl": np.diag([1.0, -1, -1, 1]),
    "ros": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
}


class Convention(BaseModel):
    """`axes` are the camera's: the world keeps its own. `scale` is metres per unit.

    A pose as written is the matrix that its numbers give when they are taken to follow the default.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    direction: Direction = "camera-to-world"
    axes: Axes = "opencv"
    quaternion: Order = "xyzw"
    scale: PositiveFloat = 1.0

    @classmethod
    def every(cls, scale: float = 1.0) -> list[Self]:
        """The default comes first."""
        return [
            cls(direction=direction, axes=axes, quaternion=order, scale=scale)
            for direction, axes, order in product(*map(get_args, (Direction, Axes, Order)))
        ]

    @property
    def line(self) -> str:
        """As dataset.yaml says it."""
        keys = self.model_dump(exclude_defaults=True)
        return f"poses: {{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}"

    def read(self, pose_as_written: Pose) -> Pose:
        pose = self._directed(self._rolled(pose_as_written, -1)) @ _AXES_FROM_OPENCV[self.axes]
        pose[:3, 3] *= self.scale
        return pose

    def write(self, world_from_camera: Pose) -> Pose:
        pose = world_from_camera @ _AXES_FROM_OPENCV[self.axes].T
        pose[:3, 3] /= self.scale
        return self._rolled(self._directed(pose), 1)

    def _directed(self, pose: Pose) -> Pose:
        return inverse(pose) if self.direction == "world-to-camera" else pose

    def _rolled(self, pose: Pose, places: int) -> Pose:
        return pose_from(pose[:3, 3], np.roll(quat_xyzw(pose), places)) if self.quaternion == "wxyz" else pose


OURS = Convention()
