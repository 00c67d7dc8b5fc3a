"""Filling the holes of a depth frame."""

import cv2
import numpy as np

from fieldsense.sensors.spec import Reading

_AROUND = np.ones((3, 3), np.uint8)


def fill_holes(depth: Reading) -> Reading:
    """A new (H, W, 1) frame with no hole, unless it has no measurement at all. Measured pixels are kept.

    A hole takes the farthest value around the nearest measurement, so a thin shadow joins the background.
    Nothing is interpolated: between an edge and what lies behind it, there is no surface.
    """
    metres = depth[..., 0]
    unknown = metres <= 0
    if unknown.all() or not unknown.any():
        return depth.copy()
    farthest = cv2.dilate(metres, _AROUND)
    # After the dilation every measurement shows at half the resolution, where the search is quicker.
    coarse = farthest[::2, ::2]
    _, nearest = cv2.distanceTransformWithLabels(
        (coarse <= 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    spread = coarse[coarse > 0].take(
        np.asarray(nearest, np.intp) - 1
    )  # measurements are numbered from 1, row by row
    filled = cv2.resize(spread, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    filled = filled[: metres.shape[0], : metres.shape[1]]
    return np.where(unknown, np.where(farthest > 0, farthest, filled), metres)[..., None]
