"""The trail: an endless winding line on the ground z = 0, heading along x."""

import numpy as np
from numpy.typing import ArrayLike

from fieldsense.datasets.world.solids import Floats
from fieldsense.geometry.poses import Pose, mounted_pose

HALF_WIDTH_M = 1.0
# Wavelength and amplitude in metres. Together they never bend tighter than a radius of 5 m.
_WAVES = ((91.0, 8.0), (37.0, 2.2), (17.0, 0.6))


class Trail:
    def __init__(self, rng: np.random.Generator) -> None:
        self._waves = [(2 * np.pi / length, size, rng.uniform(0, 2 * np.pi)) for length, size in _WAVES]

    def centre(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """The centre line's y and slope at `x`."""
        x = np.asarray(x)
        y = sum(size * np.sin(k * x + phase) for k, size, phase in self._waves)
        slope = sum(size * k * np.cos(k * x + phase) for k, size, phase in self._waves)
        return np.asarray(y), np.asarray(slope)

    def distance(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Metres to the centre line: right to a centimetre on the trail, and never too small off it."""
        x, y = np.asarray(x), np.asarray(y)
        foot = x
        for _ in range(3):
            foot_y, slope = self.centre(foot)
            foot = foot + (x - foot + (y - foot_y) * slope) / (1 + slope**2)
        return np.hypot(x - foot, y - self.centre(foot)[0])

    def drive(
        self, frames: int, step_m: float = 2.0, start_x: float = 0.0, left_m: float = 0.0, phase: float = 0.0
    ) -> list[Pose]:
        """`world_from_camera` about every `step_m` for a robot that weaves and rocks along the trail.

        Another pass over the same stretch keeps `left_m` to the side, and turns and rocks in another `phase`.
        """
        poses, x = [], start_x
        for _ in range(frames):
            y, slope = self.centre(x)
            weave, yaw, pitch, roll = np.sin(x * np.array([0.31, 0.47, 0.83, 1.13]) + phase * np.arange(4))
            heading = float(np.arctan(slope))
            position = x, y + 0.35 * weave + left_m, 1.1
            poses.append(mounted_pose(position, heading + 0.15 * yaw, 0.03 + 0.04 * pitch, 0.03 * roll))
            x += step_m * np.cos(heading)
        return poses
