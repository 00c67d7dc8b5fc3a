"""Local features: finding, matching and following them. Geometry works on their rays, free of the lens."""

import math
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.geometry.camera import Camera
from fieldsense.sensors.scale import default_size, working_size
from fieldsense.sensors.sizes import Size

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Grey = NDArray[np.uint8]

SMALLEST = 320, 240
_DOTS = 400
"""Tolerances are in dots, of which a frame's diagonal has this many at any size."""
_MOST, _RATIO = 800, 0.85
_FOLLOWING: dict[str, Any] = {
    "winSize": (11, 11),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03),
}
_ROUND_TRIP_PX = 1


@dataclass(frozen=True)
class Features:
    """(N, 2) pixels, and (N, D) descriptors of unit length."""

    pixels: Floats
    descriptors: NDArray[Any]

    def only(self, kept: NDArray[Any]) -> Self:
        return type(self)(self.pixels[kept], self.descriptors[kept])

    def reduced(self, basis: Floats) -> Self:
        return type(self)(self.pixels, unit(self.descriptors @ basis))


def feature_size(frame: Size) -> Size:
    """The default working size: half the frame's, since SIFT doubles it again, but none that is too small."""
    halved = default_size((frame[0] // 2, frame[1] // 2))
    return max(halved, working_size(frame, min(frame, SMALLEST, key=math.prod)), key=math.prod)


def evened(rgb: NDArray[np.uint8]) -> Grey:
    """With its contrast evened out, so that exposure and shade matter little."""
    return np.asarray(cv2.createCLAHE(2, (4, 4)).apply(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)), np.uint8)


def detect(grey: Grey) -> Features:
    """RootSIFT (Arandjelović and Zisserman, 2012)."""
    sift = cv2.SIFT.create(_MOST, nOctaveLayers=2, contrastThreshold=0.03, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(grey, None)
    if not points:
        return Features(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32))
    return Features(np.asarray(cv2.KeyPoint.convert(points)), unit(np.sqrt(descriptors)))


def unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def match(own: Floats, other: Floats) -> tuple[Indices, Indices]:
    """The places of descriptors whose nearest in `other` is clearly nearer than the next, and of those."""
    if len(other) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    likeness, rows = own @ other.T, np.arange(len(own))
    nearest = likeness.argmax(axis=1)
    best, likeness[rows, nearest] = likeness[rows, nearest], -1
    # Rounding can take a likeness past 1, and two equal candidates must still fail.
    clear = np.abs(1 - best) < _RATIO**2 * (1 - likeness[rows, likeness.argmax(axis=1)])
    return rows[clear], nearest[clear]


def follow(start: Grey, now: Grey, pixels: Floats, guesses: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Where `pixels` of the `start` frame are now, and which of them also lead back."""
    levels = round(math.log2(max(now.shape) / 20))
    there, found, _ = cv2.calcOpticalFlowPyrLK(
        start, now, pixels, guesses.copy(), maxLevel=levels, **_FOLLOWING
    )
    # From beside the answer, or a featureless patch would pass by staying put.
    beside = pixels + 2 * _ROUND_TRIP_PX
    back, again, _ = cv2.calcOpticalFlowPyrLK(now, start, there, beside, maxLevel=1, **_FOLLOWING)
    returned = np.linalg.norm(np.subtract(back, pixels), axis=1) < _ROUND_TRIP_PX
    return np.asarray(there, np.float32), np.logical_and(found, again)[:, 0] & returned


def dot(camera: Camera) -> float:
    """The length of one dot, on the plane at depth 1."""
    assert camera.size
    return math.hypot(camera.size[0] / camera.fx, camera.size[1] / camera.fy) / _DOTS


def dot_px(frame: Size) -> float:
    return math.hypot(*frame) / _DOTS
