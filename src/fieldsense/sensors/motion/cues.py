"""The cues that a motion network reads: flow without the camera's part, and how far to trust it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.sensors.motion import egoflow
from fieldsense.sensors.motion.egoflow import Points
from fieldsense.sensors.sizes import Size, resize_nearest, size_of

Cues = NDArray[np.float32]
"""(H / 2, W / 2, CHANNELS), rounded up. Lengths are in pixels of the whole frame."""

RESIDUAL, DRIFT, FLOW = slice(0, 2), slice(2, 4), slice(4, 6)
"""The flow less the camera's part, the recent mean of that, and the whole flow."""
EPIPOLAR, UNEXPLAINED, MISMATCH, EXACT = 6, 7, 8, 9
"""The distance from the epipolar line; the change of grey that is left by the camera's motion, and by the
flow; and 1 where depth made the camera's part exact."""
CHANNELS = 10

_MEMORY = 0.7
_MATCHES = 400
_DENSE = 0.25
"""With less depth than this, its few exact cells would only speckle the picture."""
_SUSPECT_PX = 0.5
_FARTHEST_PX = 200


@dataclass(frozen=True)
class Geometry:
    """What is known beside the pictures. `camera` is for their size, and the rest needs it."""

    camera: Camera | None = None
    depth_m: NDArray[np.float32] | None = None
    previous_from_current: Pose | None = None


def half(size: Size) -> Size:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def halved(pixels: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(pixels, half(size_of(pixels)), interpolation=cv2.INTER_LINEAR), np.float32)


def cues(
    current: NDArray[np.uint8],
    previous: NDArray[np.uint8],
    flow: Points,
    geometry: Geometry,
    earlier: Cues | None = None,
    suppress: bool = True,
) -> tuple[Cues, str]:
    """From two grey frames and the (H, W, 2) flow from the current to the previous one.

    `earlier` are the previous frame's cues. The word says where the camera's motion came from.
    """
    size, flow = size_of(current), halved(flow).clip(-_FARTHEST_PX, _FARTHEST_PX)
    unknown = None if cv2.checkRange(flow)[0] else np.asarray(np.isnan(flow).any(axis=2))
    flow = flow if unknown is None else np.nan_to_num(flow)
    if suppress:
        residual, epipolar, exact, source = _suppressed(flow, unknown, size, geometry)
    else:
        residual, epipolar, exact, source = flow, *np.zeros((2, *flow.shape[:2]), np.float32), "none"
    if unknown is not None:
        residual[unknown] = epipolar[unknown] = 0
    now, before = halved(current), halved(previous)
    unexplained, mismatch = (cv2.absdiff(now, fetched(before, by)) for by in (flow - residual, flow))
    drift: NDArray[Any] = residual
    if earlier is not None:
        remembered = fetched(np.ascontiguousarray(earlier[..., DRIFT], np.float32), flow)
        drift = cv2.addWeighted(remembered, _MEMORY, residual, 1 - _MEMORY, 0)
    return np.asarray(
        cv2.merge([residual, drift, flow, epipolar, unexplained, mismatch, exact]), np.float32
    ), source


def from_residual(residual: Points) -> Cues:
    """When nothing else is known."""
    found = np.zeros((*residual.shape[:2], CHANNELS), np.float32)
    found[..., RESIDUAL] = found[..., DRIFT] = residual
    return found


def no_cues(size: Size) -> Cues:
    """Those of a frame that equals the one before."""
    return np.zeros((*half(size)[::-1], CHANNELS), np.float32)


def _suppressed(
    flow: Points, unknown: NDArray[np.bool_] | None, size: Size, geometry: Geometry
) -> tuple[Points, NDArray[np.float32], NDArray[np.float32], str]:
    camera, pose = geometry.camera, geometry.previous_from_current
    points, before = _ideal_grid(size, camera), _ideal(_grid(size) + flow, camera)
    # What has just come into view has no true match.
    step = max(round((flow[..., 0].size / _MATCHES) ** 0.5), 1)
    some = slice(step // 2, None, step), slice(step // 2, None, step)
    was = _grid(size)[some] + flow[some]
    inside = ((was >= 0) & (was < size)).all(axis=2) & (unknown is None or ~unknown[some])
    matches = points[some][inside], before[some][inside]

    source, depth_m = "odometry", None
    if camera and geometry.depth_m is not None:
        depth_m = resize_nearest(geometry.depth_m, half(size)).reshape(flow.shape[:2])
        pose, source = _pose(*matches, depth_m[some][inside], camera, pose)
    exact = np.zeros(flow.shape[:2], bool)
    if camera and pose is not None and depth_m is not None and np.mean(depth_m > 0) >= _DENSE:
        ego, exact = egoflow.ego_flow(points, depth_m, camera, pose), depth_m > 0
    if not exact.all():
        plane = egoflow.plane_flow(points, egoflow.fit_homography(*matches))
        ego = np.asarray(cv2.copyTo(ego, exact.view(np.uint8), plane)) if exact.any() else plane
    if camera and pose is not None:
        fundamental = egoflow.fundamental_of(camera, pose)
    else:
        fundamental, source = egoflow.fit_fundamental(*matches), "flow"
    residual = (before - points - ego).clip(-_FARTHEST_PX, _FARTHEST_PX)
    # With no translation there are no epipolar lines, and all of the residual counts.
    length = cv2.magnitude(*cv2.split(residual))
    epipolar = (
        np.minimum(egoflow.epipolar_distance(points, before, fundamental), length)
        if fundamental.any()
        else length
    )
    return residual, np.asarray(epipolar, np.float32), exact.astype(np.float32), source


def _pose(
    points: Points, before: Points, depth_m: NDArray[np.float32], camera: Camera, odometry: Pose | None
) -> tuple[Pose | None, str]:
    """Odometry, unless the flow contradicts it and fits another motion twice as well."""

    def error_px(pose: Pose | None) -> float:
        known = depth_m > 0
        if pose is None or not known.any():
            return np.inf
        ego = egoflow.ego_flow(points[None, known], depth_m[None, known], camera, pose)[0]
        return float(np.median(np.linalg.norm(before[known] - points[known] - ego, axis=1)))

    if (error := error_px(odometry)) > _SUSPECT_PX:
        fitted = egoflow.fit_pose(points, before, depth_m, camera)
        if error_px(fitted) < error / 2:
            return fitted, "depth"
    return odometry, "odometry"


@lru_cache(4)
def _grid(size: Size) -> Points:
    """Where the cells of the cues lie in the frame."""
    cells = np.indices(half(size), np.float32).T
    return np.ascontiguousarray((cells + 0.5) * np.divide(size, half(size)) - 0.5, np.float32)


@lru_cache(4)
def _ideal_grid(size: Size, camera: Camera | None) -> Points:
    return _ideal(_grid(size), camera)


def _ideal(points: Points, camera: Camera | None) -> Points:
    """As a lens without distortion would show them."""
    if not camera or not any(camera.distortion):
        return points
    ideal = cv2.undistortPoints(points.reshape(-1, 1, 2), camera.matrix, camera.coefficients, P=camera.matrix)
    return np.asarray(ideal.reshape(points.shape), np.float32)


@lru_cache(4)
def _cells(size: Size) -> Points:
    return np.ascontiguousarray(np.indices(size, np.float32).T)


def fetched(values: NDArray[np.float32], flow: Points) -> NDArray[np.float32]:
    """The previous frame's values at the places that `flow` points to."""
    places = cv2.scaleAdd(flow, 0.5, _cells(size_of(flow)))
    return np.asarray(
        cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.float32
    )
