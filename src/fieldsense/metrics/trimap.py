"""The trimap experiment: scores over only the pixels near a boundary in the labels."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.segmentation import Scores

WIDTHS = 1, 2, 4, 8, 16, 32
"""How far a band reaches to each side of a boundary, in pixels of the labels."""


def trimap_confusion(
    labels: NDArray[np.uint8], predicted: NDArray[np.uint8], classes: int
) -> NDArray[np.int64]:
    """A `confusion` matrix for each of `WIDTHS`, (widths, C, C + 1), of (H, W) maps.

    A band holds the pixels that have another label, or an ignored pixel, within its width in rows and
    columns: a dilation by a square. The frame's own edge is no boundary.
    """
    square = np.ones((3, 3), np.uint8)
    inner = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, square) == 0
    beyond_edge = cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_C, 3)
    reach, side = WIDTHS[-1], classes + 1
    planes = [
        np.minimum(beyond_edge, reach).astype(np.uint8),
        *(p.clip(0, classes) for p in (labels, predicted)),
    ]
    rings = cv2.calcHist(planes, [0, 1, 2], None, [reach, side, side], [0, reach, 0, side, 0, side])
    return rings.astype(np.int64).cumsum(axis=0)[np.subtract(WIDTHS, 1), :classes]


def trimap_curve(matrices: NDArray[np.int64]) -> dict[int, float]:
    """The mIoU at each width, from summed `trimap_confusion`s. Empty if the labels have no boundary."""
    return {
        width: Scores(matrix).miou for width, matrix in zip(WIDTHS, matrices, strict=True) if matrix.any()
    }
