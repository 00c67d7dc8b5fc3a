"""Finding the same picture in two sets of frames, even if it was saved again."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading, Sensor

_SIDE = 16
# In grey levels. Compression changes pixels, but hardly the mean of a region.
_RMS, _PEAK = 1.5, 5
_CHUNK = 256


def fingerprint(reading: Reading, sensor: Sensor) -> NDArray[np.float32]:
    """The mean brightness, from 0 to 255, of each cell of a coarse grid."""
    low, high = sensor.span
    cells = cv2.resize(reading.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    cells = cells.reshape(_SIDE**2, -1)
    # JPEG keeps luminance better than it keeps colour.
    grey = cells @ [0.299, 0.587, 0.114] if cells.shape[1] == 3 else cells[:, 0]
    return ((grey - low) * (255 / (high - low))).astype(np.float32)


def duplicates(
    first: Sequence[NDArray[np.float32]], second: Sequence[NDArray[np.float32]]
) -> list[tuple[int, int]]:
    """Index pairs of equal pictures, given the fingerprints of two sets in order of time.

    Frames from a camera at rest are all alike, so a copy must also be far nearer to its original than
    either is to its own neighbours.
    """
    if not len(first) or not len(second):
        return []
    a, b = np.array(first, np.float64), np.array(second, np.float64)
    step_a, step_b, norms = _neighbour_distance(a), _neighbour_distance(b), (a * a).sum(axis=1)
    pairs = []
    for start in range(0, len(b), _CHUNK):
        nearest = (norms - 2 * b[start : start + _CHUNK] @ a.T).argmin(axis=1)
        for j, i in enumerate(nearest.tolist(), start):
            distance, blank = _rms(a[i] - b[j]), b[j].std() < 1
            close = distance <= min(_RMS, step_a[i] / 3, step_b[j] / 3)
            if close and not blank and np.abs(a[i] - b[j]).max() <= _PEAK:
                pairs.append((i, j))
    return pairs


def _rms(difference: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sqrt((difference**2).mean(axis=-1))


def _neighbour_distance(prints: NDArray[np.float64]) -> NDArray[np.float64]:
    steps = np.pad(_rms(np.diff(prints, axis=0)), 1, constant_values=np.inf)
    return np.minimum(steps[:-1], steps[1:])
