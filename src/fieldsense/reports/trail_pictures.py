"""A plan, drawn over the camera's frame and from above."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import OBSTACLE, UNSEEN, Grid, Plan
from fieldsense.geometry.poses import inverse
from fieldsense.reports.pictures import Picture
from fieldsense.sensors.sizes import size_of

_PATH, _STOP, _UNSEEN, _OBSTACLE = (30, 110, 255), (220, 30, 30), (120, 120, 120), (40, 40, 40)
_SHIFT = 4


def draw_plan(rgb: Picture, plan: Plan, camera: Camera, width_m: float = 0.7) -> Picture:
    """The frame with the robot's lane, and beside it the top view as a square of the frame's height."""
    return np.hstack([over_frame(rgb, plan, camera, width_m), top_view(plan, len(rgb), width_m)])


def over_frame(rgb: Picture, plan: Plan, camera: Camera, width_m: float = 0.7) -> Picture:
    """The lane that the robot would sweep on level ground, or the reason for a stop."""
    picture, scale = rgb.copy(), len(rgb) / 360
    if plan.stop:
        corner, thickness = (round(10 * scale), round(28 * scale)), max(round(2 * scale), 1)
        cv2.putText(picture, f"STOP: {plan.stop}", corner, 0, 0.8 * scale, _STOP, thickness, cv2.LINE_AA)
        return picture
    lens, camera_from_base = camera.resized(size_of(rgb)), inverse(np.array(camera.base_from_camera))
    points = _edges(plan, width_m) @ camera_from_base[:3, :2].T + camera_from_base[:3, 3]
    # Far outside the view, a lens's distortion folds points back into it.
    widest = 1.3 * max(lens.cx / lens.fx, lens.cy / lens.fy)
    points = points[:, (np.abs(points[..., :2]).max(axis=2) < widest * points[..., 2]).all(axis=0)]
    if points.shape[1] < 2:
        return picture
    still = np.zeros(3)
    pixels = cv2.projectPoints(points.reshape(-1, 3), still, still, lens.matrix, lens.coefficients)[0]
    return _with_lane(picture, np.reshape(pixels, (2, -1, 2)))


def top_view(plan: Plan, side: int, width_m: float = 0.7) -> Picture:
    """Ahead is up. Ground is white to orange by its cost, obstacles are dark, and the unseen is grey."""
    if not plan.grid:
        return np.full((side, side, 3), _UNSEEN, np.uint8)
    grid = plan.grid
    x, _ = grid.centres
    per_m = side / (len(x) * grid.resolution_m)
    pixel_from_base = np.array([[0, -per_m, side / 2], [-per_m, 0, per_m * (x[-1] + grid.resolution_m / 2)]])
    pixel_from_base[:, 2] -= 0.5
    matrix = pixel_from_base @ grid.base_from_cell
    picture = np.asarray(
        cv2.warpAffine(_painted(grid), matrix, (side, side), flags=cv2.INTER_NEAREST, borderValue=_UNSEEN),
        np.uint8,
    )
    robot = _fixed(pixel_from_base[:, 2]).tolist(), round(per_m * width_m / 2 * 2**_SHIFT)
    cv2.circle(picture, *robot, _STOP if plan.stop else _PATH, -1, cv2.LINE_AA, _SHIFT)
    if plan.stop:
        return picture
    return _with_lane(picture, _edges(plan, width_m) @ pixel_from_base[:, :2].T + pixel_from_base[:, 2])


def _painted(grid: Grid) -> Picture:
    palette = np.zeros((256, 3), np.uint8)
    palette[:OBSTACLE] = np.linspace((250, 250, 245), (235, 140, 30), OBSTACLE)
    palette[OBSTACLE], palette[UNSEEN] = _OBSTACLE, _UNSEEN
    return palette.take(grid.cells.view(np.uint8), axis=0)


def _edges(plan: Plan, width_m: float) -> NDArray[np.float64]:
    """(2, N, 2): the lane's left and right edge."""
    yaw = plan.waypoints[:, 2]
    left = width_m / 2 * np.column_stack([-np.sin(yaw), np.cos(yaw)])
    return np.stack([plan.waypoints[:, :2] + left, plan.waypoints[:, :2] - left])


def _with_lane(picture: Picture, edges: NDArray[np.float64]) -> Picture:
    left, right = _fixed(edges)
    filled = cv2.fillPoly(picture.copy(), [np.vstack([left, right[::-1]])], _PATH, cv2.LINE_AA, _SHIFT)
    blend = cv2.addWeighted(picture, 0.6, filled, 0.4, 0)
    return np.asarray(cv2.polylines(blend, [left, right], False, _PATH, 1, cv2.LINE_AA, _SHIFT))


def _fixed(pixels: NDArray[np.float64]) -> NDArray[np.int32]:
    """In the fractions of a pixel that OpenCV draws by."""
    return np.rint(pixels * 2**_SHIFT).astype(np.int32)
