"""More matches, by correlating patches once a mesh has brought them close. Grass has few SIFT matches."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.matching import View, rescale
from fieldsense.sensors.registration import in_view, spread
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Reading

_LEAST_CORRELATION = 0.15
_RATIO = 0.7
"""The most that a second peak may be of the first."""


def match_patches(reference: View, source: View, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, 2, 2) matches, as `matching.match` gives them."""
    size = size_of(reference.grey)
    points = spread(grid, size)
    seen = in_view(points, source.size)
    lookup = rescale(points, source.size, size_of(source.grey)).astype(np.float32)
    warped = cv2.remap(
        source.grey, lookup[..., 0], lookup[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    half = max(round(math.hypot(*size) / 40), 16)
    side, reach = 2 * half + 1, half // 2
    ours, theirs = _detail(reference.grey), np.pad(_detail(warped), reach)
    found = []
    for top in range(0, size[1] - side, side * 2 // 3):
        for left in range(0, size[0] - side, side * 2 // 3):
            patch = np.s_[top : top + side, left : left + side]
            if not seen[patch].all() or ours[patch].std() < 0.5:
                continue
            window = theirs[top : top + side + 2 * reach, left : left + side + 2 * reach]
            # Of either sign, since contrast may invert.
            peak = _peak(np.abs(cv2.matchTemplate(window, ours[patch], cv2.TM_CCOEFF_NORMED)))
            if peak is not None:
                x, y = left + half, top + half
                slopes = np.stack([points[y, x + 1] - points[y, x], points[y + 1, x] - points[y, x]])
                centre = rescale(np.array([x, y]), size, reference.size)
                found.append([centre, points[y, x] + (peak - reach) @ slopes])
    return np.reshape(found, (-1, 2, 2))


def _detail(grey: Reading) -> Reading:
    levels = grey.astype(np.float32)
    return cv2.GaussianBlur(levels, (0, 0), 1) - cv2.GaussianBlur(levels, (0, 0), 3)


def _peak(scores: Reading) -> NDArray[np.float64] | None:
    """The x and y of the one clear maximum, between pixels."""
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if best < _LEAST_CORRELATION or not 0 < min(x, y) <= max(x, y) < len(scores) - 1:
        return None
    if cv2.circle(scores.copy(), (x, y), 5, (0,), cv2.FILLED).max() > _RATIO * best:
        return None
    before, after = scores[[y, y - 1], [x - 1, x]], scores[[y, y + 1], [x + 1, x]]
    return np.array([x, y]) + (after - before) / (2 * (2 * best - before - after) + 1e-9)
