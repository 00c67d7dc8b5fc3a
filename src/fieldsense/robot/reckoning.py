"""Poses with a covariance as in ROS: (6, 6), of the position and of turns about the parent's axes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.poses import Pose, inverse, orthonormal

Floats = NDArray[np.float64]


class Placed(NamedTuple):
    pose: Pose
    covariance: Floats

    def moved(self, before: Pose, after: Pose) -> "Placed":
        """`before @ pose @ after`, both of which are exact. A turn's error moves whatever is on an arm."""
        jacobian = np.eye(6)
        jacobian[:3, 3:] = np.cross(np.eye(3), self.pose[:3, :3] @ after[:3, 3]).T
        jacobian = np.kron(np.eye(2), before[:3, :3]) @ jacobian
        return Placed(before @ self.pose @ after, jacobian @ self.covariance @ jacobian.T)

    def twist(self, seconds: float) -> tuple[Floats, Floats]:
        """The mean velocities of a step, on the axes at its end, and their covariance."""
        turn = cv2.Rodrigues(self.pose[:3, :3])[0].ravel()
        change = np.concatenate([self.pose[:3, :3].T @ self.pose[:3, 3], turn], dtype=float)
        return change / seconds, self.moved(inverse(self.pose), np.eye(4)).covariance / seconds**2


class Reckoner:
    """Adds up steps. Its pose never jumps, as REP 105 asks of odometry, and so it drifts."""

    def __init__(self) -> None:
        self._placed = Placed(np.eye(4), np.zeros((6, 6)))

    def add(self, step: Placed) -> Placed:
        carried, added = self._placed.moved(np.eye(4), step.pose), step.moved(self._placed.pose, np.eye(4))
        self._placed = Placed(orthonormal(carried.pose), carried.covariance + added.covariance)
        return self._placed


def spread(metres: float, degrees: float) -> Floats:
    """A covariance with these standard deviations on every axis."""
    return np.diag(np.repeat([metres, np.radians(degrees)], 3) ** 2)
