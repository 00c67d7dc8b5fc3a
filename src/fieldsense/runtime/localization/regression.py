"""The predictor of VLocNet and VLocNet++. It is given frames and its own memory of them, and never a pose."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.variants import Arrays
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, inverse, pose_from, quat_xyzw
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.runtime.localization.lens import in_frame, in_view
from fieldsense.runtime.manifest import LocalizationManifest, Regression
from fieldsense.sensors.alignment import check_calibration
from fieldsense.sensors.sizes import size_of

UNCHECKED = 0.5
"""The quality of an answer that no second stream could confirm."""
_SLACK = 3
"""A disagreement of this many times the usual one halves the quality."""


class _Past(NamedTuple):
    memory: NDArray[Any] | None
    world_from_camera: Pose | None


def output_names(manifest: LocalizationManifest) -> tuple[str, ...]:
    assert manifest.regression
    return "poses", *["labels"] * bool(manifest.classes), *["memory"] * bool(manifest.regression.memory)


def graph_inputs(regression: Regression, picture: NDArray[np.uint8], memory: NDArray[Any] | None) -> Arrays:
    """For a picture in the model's view. A stream's first frame has no `memory`."""
    if not regression.memory:
        return {"frame": picture[None]}
    past = np.zeros(regression.memory, np.float32) if memory is None else memory
    return {"frame": picture[None], "known": np.array([memory is not None]), "past": past}


def network_input(
    manifest: LocalizationManifest, rgb: NDArray[np.uint8], camera: Camera | None
) -> NDArray[np.uint8]:
    """A model that was trained without a camera cannot allow for another."""
    assert manifest.regression
    if manifest.camera and camera:
        check_calibration("rgb", size_of(rgb), camera)
    return in_view(rgb, manifest.camera and camera, manifest.regression.view)


def disagreement(previous: Pose, current: Pose, previous_from_current: Pose) -> tuple[float, float]:
    """Metres and radians between a pose and where the odometry leads from the one before."""
    gap = inverse(previous @ previous_from_current) @ current
    return float(np.linalg.norm(gap[:3, 3])), 2 * math.acos(min(quat_xyzw(gap)[3], 1))


class Regressor(Localizer):
    """It answers every frame, even one of another place. A model of odometry alone gives no pose."""

    def _locate(self, rgb: NDArray[np.uint8], camera: Camera | None, past: Any) -> tuple[Location, Any]:
        regression = self.manifest.regression
        assert regression
        names, picture = output_names(self.manifest), network_input(self.manifest, rgb, camera)
        given = self.graph(graph_inputs(regression, picture, past and past.memory), names)
        found = dict(zip(names, given, strict=True))
        poses = dict(zip(regression.poses, found["poses"], strict=True))
        pose = _matrix(poses["pose"], regression.origin) if "pose" in poses else None
        motion, labels, quality = None, None, UNCHECKED
        if past and "odometry" in poses:
            motion = _matrix(poses["odometry"])
            if pose is not None:
                metres, radians = disagreement(past.world_from_camera, pose, motion)
                excess = max(metres / regression.step_m, radians / regression.step_rad) / _SLACK
                quality = 1 / (1 + excess**2)
        elif past and pose is not None:
            motion = inverse(past.world_from_camera) @ pose
        if "labels" in found:
            labels = in_frame(
                found["labels"][0], regression.view, self.manifest.camera and camera, size_of(rgb)
            )
        next_past = _Past(found.get("memory"), pose)
        if pose is None and not past:
            return Location(labels=labels), next_past
        return Location("tracked" if past else "found", pose, motion, quality, labels=labels), next_past


def _matrix(output: NDArray[Any], origin: tuple[float, float, float] = (0, 0, 0)) -> Pose:
    numbers = output.astype(np.float64)
    return pose_from(numbers[:3] + origin, numbers[3:])
