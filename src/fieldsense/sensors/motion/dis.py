"""Dense inverse search (Kroeger et al., 2016), the default optical flow."""

import cv2
import numpy as np
from numpy.typing import NDArray

_SMALL = 60_000
"""Frames of fewer pixels are matched at their full size, and others at half of it."""


def dis_flow(current: NDArray[np.uint8], previous: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(H, W, 2): from each pixel of one grey frame to its place in the other. Any thread may call it."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(int(current.size >= _SMALL))
    return np.asarray(search.calc(current, previous, None), np.float32)  # type: ignore[call-overload]
