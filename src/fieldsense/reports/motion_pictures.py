"""Flow and motion as pictures."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.reports.pictures import Picture, overlay
from fieldsense.sensors.motion.cues import RESIDUAL, Cues

MOVING = 255, 128, 0
_LEAST_PX = 2


def show_residual(cues: Cues) -> Picture:
    """Direction as hue, and length as saturation, which is full at the frame's longest."""
    right, down = cv2.split(cues[..., RESIDUAL].astype(np.float32))
    lengths, degrees = cv2.cartToPolar(right, down, angleInDegrees=True)
    strength = (lengths / max(float(np.percentile(lengths, 99)), _LEAST_PX)).clip(0, 1)
    return np.asarray(
        255 * cv2.cvtColor(cv2.merge([degrees, strength, np.ones_like(lengths)]), cv2.COLOR_HSV2RGB), np.uint8
    )


def show_moving(rgb: Picture, moving: NDArray[np.bool_]) -> Picture:
    """At the size of `moving`."""
    return overlay(rgb, (~moving).view(np.uint8), [MOVING])
