"""A camera's pose from the mapped points that it sees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import poselib
from numpy.typing import NDArray

from fieldsense.geometry.poses import Pose
from fieldsense.mapping.atlas import Atlas, separation
from fieldsense.mapping.features import Floats, Indices

_AGREES_DOTS, _NOISE_DOTS = 9, 1.5
_TRIED_MATCHES = 300
_LEAST_SUPPORT = 16
_LOOSEST = 0.03
"""No pose is given whose position is less certain than this share of the distance to what it sees."""
_DRIFT = 1e-3
"""The variance of the difference between two mapping poses' errors, for each unit of their separation."""
_INHERITED = 1.5
"""The deviation that every answer has from the map's poses, in units of their usual error."""
_PINHOLE = poselib.Camera("SIMPLE_PINHOLE", [1, 0, 0], 1, 1)


class Sightings(NamedTuple):
    """Which of a frame's features shows which point of the map. Those of one mapped view lie together."""

    features: Indices
    points: Indices

    def only(self, kept: NDArray[Any]) -> "Sightings":
        return Sightings(self.features[kept], self.points[kept])


@dataclass(frozen=True)
class Fix:
    """`support` counts the places in the frame that agree, and `reach_m` is their usual depth."""

    world_from_camera: Pose
    covariance: Floats
    agreeing: Sightings
    support: int
    reach_m: float


def solve(atlas: Atlas, rays: Floats, seen: Sightings, dot: float) -> Fix | None:
    """From the (N, 2) rays of a frame's features. None unless they pin the pose down."""
    if len(seen.points) < _LEAST_SUPPORT:
        return None
    views, world, at = atlas.view_of(seen.points), atlas.in_world(seen.points), rays[seen.features]
    origin = world[len(world) // 2]  # the world's own may be a continent away
    turn, shift = _consensus(at, world - origin, _AGREES_DOTS * dot)
    points = (world - origin) @ turn.T + shift
    depth_m = points[:, 2].clip(1e-9)
    agree = np.linalg.norm(points[:, :2] / depth_m[:, None] - at, axis=1) < _AGREES_DOTS * dot
    # SIFT may find several features at one place, and each is seen in several views.
    support = len(np.unique(np.rint(at[agree] / (2 * dot)) @ [1, 1e5]))
    if support < _LEAST_SUPPORT:
        return None

    rough, reach_m = np.eye(4), float(np.median(depth_m[agree]))
    rough[:3] = np.column_stack([turn.T, origin - turn.T @ shift])
    used, starts = np.unique(views[agree], return_index=True)
    steps, information = _fit_each(at[agree], points[agree] / reach_m, starts, _NOISE_DOTS * dot)
    own = np.linalg.inv(information.sum(axis=0) * support / agree.sum())
    if not own[:3, :3].trace() < _LOOSEST**2:
        return None
    noise = np.linalg.inv(information)[:, :3, :3].trace(axis1=1, axis2=2)
    weights = _kriging(atlas.poses[used], rough, reach_m, noise)
    step = weights @ steps
    spread = own + ((steps - step).T * weights) @ (steps - step) + np.eye(6) * (_INHERITED * atlas.error) ** 2
    to_world = np.kron(np.diag([reach_m, 1]), turn.T)
    return Fix(
        rough @ _moved(step, reach_m), to_world @ spread @ to_world.T, seen.only(agree), support, reach_m
    )


def _consensus(rays: Floats, points: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """World to camera, by RANSAC on some of the matches."""
    some = slice(None, None, -(-len(rays) // _TRIED_MATCHES))
    search = {"max_reproj_error": tolerance, "min_iterations": 15, "max_iterations": 1500}
    polish = {"max_iterations": 4, "loss_scale": tolerance / 3}
    found, _ = poselib.estimate_absolute_pose(rays[some], points[some], _PINHOLE, search, polish)
    return found.R, found.t


def _fit_each(rays: Floats, points: Floats, starts: Indices, noise: float) -> tuple[Floats, Floats]:
    """For each view's points, in the camera's axes, the small move and turn of the camera that suits them.

    Also each one's (6, 6) information.
    """
    (u, v), near = (points[:, :2] / points[:, 2:]).T, 1 / points[:, 2]
    zero = np.zeros_like(u)
    rows = [[-near, zero, u * near, u * v, -1 - u * u, v], [zero, -near, v * near, 1 + v * v, -u * v, -u]]
    slopes, misses = np.array(rows).transpose(2, 0, 1) / noise, (rays - np.column_stack([u, v])) / noise
    squares, pulls = slopes.mT @ slopes, np.einsum("nij,ni->nj", slopes, misses)
    counts = np.diff(starts, append=len(u))
    steps: Floats = np.zeros((len(starts), 6))
    for _ in range(3):  # Cauchy weights, on a model that is as good as linear this close
        left = misses - np.einsum("nij,nj->ni", slopes, steps.repeat(counts, axis=0))
        trust = 1 / (1 + np.square(left).sum(axis=1, keepdims=True))
        information = np.add.reduceat(squares * trust[..., None], starts) + np.eye(6)
        steps = np.linalg.solve(information, np.add.reduceat(pulls * trust, starts)[..., None])[..., 0]
    return steps, information


def _kriging(poses: Floats, at: Pose, reach_m: float, noise: Floats) -> Floats:
    """How much each view's answer counts.

    Each inherits the error of its mapping pose, and neighbours have like errors. So near views count most,
    and a cluster little more than one of them.
    """
    system = np.ones((len(poses) + 1, len(poses) + 1))
    system[:-1, :-1], system[-1, -1] = np.diag(noise / _DRIFT) - separation(poses, poses[:, None], reach_m), 0
    weights = np.linalg.solve(system, np.append(-separation(poses, at, reach_m), 1))[:-1].clip(0)
    return weights / weights.sum()


def _moved(step: Floats, reach_m: float) -> Pose:
    pose = np.eye(4)
    pose[:3] = np.column_stack([cv2.Rodrigues(step[3:])[0], reach_m * step[:3]])
    return pose
