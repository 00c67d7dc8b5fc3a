"""Frames with local features drawn on them."""

import cv2
import numpy as np

from fieldsense.geometry.poses import inverse
from fieldsense.mapping.diagnosis import Pair
from fieldsense.mapping.features import Floats
from fieldsense.mapping.triangulation import misses
from fieldsense.reports.pictures import Picture

_WIDTH = 560
_FOUND, _MISSED = (60, 230, 90), (255, 50, 50)


def show_features(rgb: Picture, pixels: Floats, expected: Floats | None = None) -> Picture:
    """Each is a dot, with a line to where it was `expected`."""
    zoom = _WIDTH / rgb.shape[1]
    picture = cv2.resize(rgb, (_WIDTH, max(round(zoom * rgb.shape[0]), 1)))
    for places in zip(pixels, pixels if expected is None else expected, strict=True):
        at, wanted = np.rint((np.clip(places, -1e4, 1e4) + 0.5) * zoom - 0.5).astype(int).tolist()
        cv2.line(picture, at, wanted, _MISSED, 1, cv2.LINE_AA)
        cv2.circle(picture, at, 2, _FOUND, -1, cv2.LINE_AA)
    return np.asarray(picture, np.uint8)


def show_reprojection(pair: Pair, first_rgb: Picture, second_rgb: Picture) -> Picture:
    """Side by side. In the second frame, lines lead to where the poses would put the first one's features."""
    first, second = pair
    motion = inverse(second.world_from_camera) @ first.world_from_camera
    missed = misses(first.rays, first.depth_m, second.rays, motion) * (second.camera.fx, second.camera.fy)
    left = show_features(first_rgb, first.features.pixels)
    right = show_features(second_rgb, second.features.pixels, second.features.pixels + missed)
    return np.hstack([left, cv2.resize(right, left.shape[1::-1])])
