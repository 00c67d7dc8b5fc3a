"""Depth as horizontal disparity, height above the ground and angle with gravity (Gupta et al., 2014)."""

import cv2
import numpy as np

from fieldsense.geometry.camera import Camera
from fieldsense.sensors.ground import find_ground
from fieldsense.sensors.holes import fill_holes
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Reading
from fieldsense.sensors.surfaces import lens_for, normals, rays, thinned

_WIDEST_FILLED = 1 / 20
"""As a share of the frame's side. A wider hole, such as the sky, says something as it is."""


def hha(depth: Reading, camera: Camera | None) -> Reading:
    """(H, W, 1) metres, holes unfilled, to (H, W, 3) uint8. Wide holes are black.

    The scales are fixed, and flatten with distance so that they serve a room and a street alike:
    255 * 4 / (depth + 4), 32 + 223 * height / (|height| + 2), and 38 + degrees between the normal and up.
    """
    up, camera_m = find_ground(depth, camera)
    up_x, up_y, up_z = up.tolist()
    lens = lens_for(camera, size_of(depth))
    side = np.sqrt(depth.size)
    metres = fill_holes(depth)[..., 0]
    disparity = cv2.convertScaleAbs(255 * 4 / (metres + 4))

    ray_x, ray_y = rays(lens)
    above = (up_x * ray_x + (up_y * ray_y + up_z)) * metres + camera_m
    height = cv2.convertScaleAbs(np.maximum(above / (np.abs(above) + 2), -32 / 223), alpha=223, beta=32)

    # Normals need smoothing, so they lose nothing at about 320x240.
    step = max(round(side / 277), 1)
    x, y, z = normals(*thinned(metres, lens, step), 7)
    radians = np.arccos((up_x * x + up_y * y + up_z * z).clip(-1, 1))
    angle = cv2.warpAffine(
        cv2.convertScaleAbs(radians, alpha=180 / np.pi, beta=38),
        np.eye(2, 3) * step,
        size_of(depth),
        borderMode=cv2.BORDER_REPLICATE,
    )

    gap = np.ones((2 * max(round(side * _WIDEST_FILLED / 2), 1) + 1,) * 2, np.uint8)
    known = cv2.morphologyEx((depth[..., 0] > 0).view(np.uint8), cv2.MORPH_CLOSE, gap)
    return cv2.merge([channel * known for channel in (disparity, height, angle)])
