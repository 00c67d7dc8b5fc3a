"""Readings and label maps as (H, W, 3) uint8 RGB pictures."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading, Sensor

Picture = NDArray[np.uint8]
Colors = Sequence[Sequence[int]]
"""One (red, green, blue) a class, each 0 to 255."""


def show(reading: Reading, sensor: Sensor) -> Picture:
    """An image over its sensor's span, or depth from red (near) to blue (far) with black holes."""
    if sensor.kind == "depth":
        return _show_depth(reading[..., 0])
    low, high = sensor.span
    levels = _levels((reading.astype(np.float32) - low) / ((high - low) or 1))
    return levels.repeat(3 // levels.shape[2], axis=2)


def paint(labels: NDArray[np.uint8], colors: Colors) -> Picture:
    """Each class in its colour. Unknown pixels (255) are black."""
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colors)] = colors
    return palette.take(labels, axis=0)


def legend(
    maps: Iterable[NDArray[np.uint8]], classes: Sequence[str], colors: Colors
) -> dict[str, Sequence[int]]:
    """The colour of each class that occurs in these label maps."""
    shown = {int(value) for labels in maps for value in np.unique(labels)}
    return {name: colors[index] for index, name in enumerate(classes) if index in shown}


def heat(fractions: NDArray[np.floating], under: Picture | None = None) -> Picture:
    """An (H, W) map from black (0) through red to yellow (1), over a faint grey copy of a picture."""
    colors = cv2.cvtColor(cv2.applyColorMap(_levels(fractions), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    if under is not None:
        grey = cv2.cvtColor(cv2.resize(under, fractions.shape[::-1]), cv2.COLOR_RGB2GRAY)
        colors = cv2.addWeighted(colors, 0.75, cv2.merge([cv2.equalizeHist(grey)] * 3), 0.25, 0)
    return np.asarray(colors)


def overlay(rgb: Picture, labels: NDArray[np.uint8], colors: Colors) -> Picture:
    """The classes' colours over a picture, at the labels' size. Unknown pixels stay as they are."""
    if rgb.shape[:2] != labels.shape:
        rgb = np.asarray(cv2.resize(rgb, labels.shape[::-1], interpolation=cv2.INTER_AREA))
    blend = cv2.addWeighted(rgb, 0.5, paint(labels, colors), 0.5, 0)
    return np.asarray(cv2.copyTo(rgb, (labels >= len(colors)).view(np.uint8), blend))


def _show_depth(metres: NDArray[np.float32]) -> Picture:
    valid = metres > 0
    if not valid.any():
        return np.zeros((*metres.shape, 3), np.uint8)
    # A log scale between percentiles shows a room and a street equally well, whatever their outliers.
    logs = np.log(np.where(valid, metres, 1))
    near, far = np.percentile(logs[valid], (1, 99))
    nearness = np.clip((far - logs) / max(far - near, 0.1), 0, 1)
    # The colour map's ends are nearly black, which is kept for holes.
    bgr = cv2.applyColorMap(_levels(0.08 + 0.84 * nearness), cv2.COLORMAP_TURBO)
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB) * valid[..., None], np.uint8)


def _levels(fractions: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.rint(np.clip(fractions, 0, 1) * 255).astype(np.uint8)
