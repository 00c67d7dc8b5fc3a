"""Trail following: labels in, a grid of traversability and waypoints out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import OBSTACLE, UNSEEN, Grid, Plan
from fieldsense.geometry.poses import Pose, is_rigid
from fieldsense.robot.ground_memory import GroundMemory
from fieldsense.robot.trail_settings import TrailSettings
from fieldsense.robot.traversability import OUTSIDE, Cells, GroundView, blank_grid
from fieldsense.robot.waypoints import find_waypoints
from fieldsense.sensors.sizes import same_shape, size_of, size_text

__all__ = ["BLOCKED", "NO_SENSOR", "NO_TRAIL", "Grid", "Plan", "TrailFollower", "TrailSettings"]

NO_SENSOR, NO_TRAIL, BLOCKED = "no usable sensor", "no trail", "blocked"


class TrailFollower:
    """Call it with each frame's labels. Given odometry it remembers the ground, so give each stream its own.

    A camera without a `size` is taken to be that of the first labels.
    """

    def __init__(self, settings: TrailSettings, classes: Sequence[str], camera: Camera) -> None:
        _check_mount(camera)
        self.settings, self.camera = settings, camera
        self._costs = np.full(256, OBSTACLE, np.int8)
        self._costs[UNKNOWN] = UNSEEN
        for name, cost in settings.costs.items():
            if name not in classes:
                raise InputError(f"trail.costs: the model has no class {name}. {suggestion(name, classes)}")
            self._costs[classes.index(name)] = cost
        self._blank = blank_grid(settings)
        self._x, y = self._blank.centres
        self._lane = (np.abs(y) <= max(settings.half_lane_m, settings.resolution_m / 2)) & (self._x >= 0)
        self._memory = GroundMemory(settings.resolution_m, settings.reach_m)
        self._view = self._look() if camera.size else None

    def __call__(
        self,
        labels: NDArray[np.uint8],
        depth_m: NDArray[Any] | None = None,
        confidence: NDArray[Any] | None = None,
        odom_from_base: Pose | None = None,
    ) -> Plan:
        """Frames are (H, W), at any scale of the camera's. `odom_from_base` is (4, 4), at their stamp."""
        labels = self._checked("labels", labels, np.uint8)
        if odom_from_base is not None and not is_rigid(odom_from_base := np.asarray(odom_from_base)):
            raise InputError("odom_from_base is not a rigid 4x4 pose. Give None when there is no odometry.")
        if not self._view:
            self.camera = self.camera.resized(size_of(labels))
            self._view = self._look()
        costs = self._costs.take(self._view.thinned(labels))
        if confidence is not None and self.settings.min_confidence:
            sureness = self._view.thinned(self._checked("confidence", confidence, np.floating))
            costs[~(sureness >= self.settings.min_confidence)] = UNSEEN
        if (costs == UNSEEN).all():
            return Plan.stopped(NO_SENSOR)
        if depth_m is not None:
            depth_m = self._view.thinned(self._checked("depth_m", depth_m, np.floating))
        seen, occupied = self._view(costs, depth_m, size_of(labels))
        cells = seen
        if odom_from_base is not None:
            cells = self._memory(replace(self._blank, cells=seen), odom_from_base)
        grid, blind_m = replace(self._blank, cells=np.maximum(cells, UNSEEN)), self._blind_m(seen)

        # The robot cannot start without crossing the ground that is too near to see.
        needed_m = blind_m + self.settings.least_path_m
        trusted = (cells == OUTSIDE) & (self._x < min(blind_m + self.settings.width_m, needed_m))
        passable = np.where(trusted, np.int8(min(self.settings.costs.values())), cells)
        waypoints = find_waypoints(replace(grid, cells=passable), self.settings)
        if waypoints[-1, 0] >= needed_m:
            return Plan(grid, waypoints)
        trail_m2 = ((seen >= 0) & (seen < OBSTACLE) & (self._x < needed_m)).sum() * grid.resolution_m**2
        in_the_way = (occupied & self._lane & (self._x < needed_m + self.settings.half_lane_m)).any()
        some_trail = trail_m2 >= self.settings.width_m**2 / 2
        return Plan.stopped(BLOCKED if in_the_way or some_trail else NO_TRAIL, grid)

    def remount(self, camera: Camera) -> None:
        """Go on with a camera that has moved on the robot, and keep the ground that is remembered."""
        _check_mount(camera)
        self.camera, self._view = camera, None
        if camera.size:
            self._view = self._look()

    def reset(self) -> None:
        """Forget the ground that has left the view."""
        self._memory.reset()

    def _blind_m(self, seen: Cells) -> float:
        """How far ahead the view first spans the robot's lane."""
        spanned = ~((seen == OUTSIDE) & self._lane).any(axis=0) & (self._x >= 0)
        return float(self._x[spanned].min(initial=self.settings.reach_m))

    def _look(self) -> GroundView:
        """The view, once it is clear that the robot could ever move by it."""
        assert self.camera.size
        view, settings = GroundView(self.settings, self.camera), self.settings
        all_trail = view.thinned(np.zeros(self.camera.size[::-1], np.int8))
        needed_m = self._blind_m(view(all_trail, None, self.camera.size)[0]) + settings.least_path_m
        if needed_m + settings.half_lane_m > settings.reach_m:
            raise InputError(
                f"The camera sees too little of the ground within trail.reach_m ({settings.reach_m:g} m). "
                "Raise that, or check camera.base_from_camera: the camera's z is its view, and its y is down."
            )
        return view

    def _checked(self, name: str, frame: NDArray[Any], kind: type[np.generic]) -> NDArray[Any]:
        frame = frame[..., 0] if frame.shape[2:] == (1,) else frame
        if frame.ndim != 2 or not frame.size or not np.issubdtype(frame.dtype, kind):
            raise InputError(f"{name} is {frame.dtype} of shape {frame.shape}. Give (H, W) {kind.__name__}.")
        if self.camera.size and not same_shape(size_of(frame), self.camera.size):
            raise InputError(
                f"{name} is {size_text(size_of(frame))}, and the camera is {size_text(self.camera.size)}. "
                "Give the camera's whole view, at any scale."
            )
        return frame


def _check_mount(camera: Camera) -> None:
    if camera.base_from_camera is None:
        raise InputError(
            "Trail following needs camera.base_from_camera. Give the camera's 4x4 pose on the robot; "
            "for a level one 1 m up, [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]]."
        )
    mount = np.array(camera.base_from_camera)
    if not is_rigid(mount):
        raise InputError(
            "camera.base_from_camera is not a rigid pose. Give a rotation beside a position in metres."
        )
    if mount[2, 3] <= 0:
        raise InputError(
            f"camera.base_from_camera puts the camera at a height of {mount[2, 3]:g} m. "
            "Give its pose in a base frame whose origin is on the ground and whose z is up."
        )
