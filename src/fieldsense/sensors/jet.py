"""One channel as three, through the jet colour map."""

import cv2
import numpy as np

from fieldsense.sensors.spec import Reading

_RGB = np.ascontiguousarray(cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_JET)[..., ::-1])


def jet(values: Reading, span: tuple[float, float]) -> Reading:
    """(H, W, 1) to (H, W, 3) uint8 RGB: dark blue at `span[0]`, dark red at `span[1]`, clipped beyond."""
    low, high = span
    levels = (values[..., 0] - np.float32(low)) * np.float32(255 / ((high - low) or 1))
    return cv2.applyColorMap(cv2.convertScaleAbs(levels.clip(0, 255)), _RGB.reshape(256, 1, 3))
