"""From consecutive frames to cues. Training and the robot both go through here."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.flow import Flow
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.sensors.motion.cues import (
    EXACT,
    RESIDUAL,
    Cues,
    Geometry,
    cues,
    from_residual,
    halved,
    no_cues,
)
from fieldsense.sensors.motion.flow import Estimator, Rgb, dis_flow, grey
from fieldsense.sensors.sizes import size_of

FlowSource = Literal["dis", "onnx", "stored", "suppressed"]
"""The last two come with the frames. "suppressed" is without the camera's part, and has no previous frame."""


@dataclass(frozen=True)
class Observation:
    """One frame at the working size. `flow` leads to the previous one, and `residual` has no ego-flow."""

    rgb: Rgb
    camera: Camera | None = None
    depth_m: NDArray[np.float32] | None = None
    world_from_camera: Pose | None = None
    flow: Flow | None = None
    residual: Flow | None = None

    def only(self, *, depth: bool, pose: bool) -> "Observation":
        return replace(
            self,
            depth_m=self.depth_m if depth else None,
            world_from_camera=self.world_from_camera if pose else None,
        )


@dataclass(frozen=True)
class Pairer:
    """`exact` is whether the network has met cues that came from depth. If not, it is not told which do."""

    source: FlowSource = "dis"
    estimate: Estimator = dis_flow
    suppress: bool = True
    exact: bool = True

    def with_flow(self, current: Observation, previous: Observation | None) -> Observation:
        if previous is None or current.flow is not None or current.residual is not None:
            return current
        if self.source == "stored":
            raise InputError("The model was trained on stored flow. Give `flow`, to the previous frame.")
        return replace(current, flow=self.estimate(current.rgb, previous.rgb))

    def __call__(
        self, current: Observation, previous: Observation | None, earlier: Cues | None = None
    ) -> tuple[Cues, str | None]:
        """The cues, and where the camera's motion came from. That is None if the frame has no partner."""
        if current.residual is not None:
            return from_residual(halved(np.nan_to_num(current.residual))), "stored"
        flow = self.with_flow(current, previous).flow
        if previous is None or flow is None:
            return no_cues(size_of(current.rgb)), None
        pose = None
        if current.world_from_camera is not None and previous.world_from_camera is not None:
            pose = np.linalg.inv(previous.world_from_camera) @ current.world_from_camera
        geometry = Geometry(current.camera, current.depth_m, pose)
        found, ego = cues(grey(current.rgb), grey(previous.rgb), flow, geometry, earlier, self.suppress)
        if not self.exact:
            found[..., EXACT] = 0
        return from_residual(found[..., RESIDUAL]) if self.source == "suppressed" else found, ego

    def panned(self, still: Observation, rng: np.random.Generator) -> tuple[Observation, Observation]:
        """A scene in which nothing moves, now and a moment ago, from a turning camera with some grain."""
        size = width, height = size_of(still.rgb)
        view: Any = cv2.getRotationMatrix2D(
            (width / 2, height / 2), rng.normal(0, 0.4), 1 + rng.normal(0, 0.005)
        )
        view[:, 2] += rng.normal(size=2) * 10 ** rng.uniform(-1, 1)
        before = cv2.warpAffine(still.rgb, view, size, borderMode=cv2.BORDER_REFLECT)
        grain = rng.uniform(0, 4) * rng.standard_normal(before.shape, np.float32)
        before = np.rint(before + grain).clip(0, 255).astype(np.uint8)
        flow = (dis_flow if self.source == "stored" else self.estimate)(still.rgb, before)
        return Observation(still.rgb, still.camera, still.depth_m, flow=flow), Observation(before)
