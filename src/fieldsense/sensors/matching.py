"""The same points in two frames, which may differ in spectrum, bit depth and resolution."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.sizes import Size, size_of
from fieldsense.sensors.spec import Reading

_PIXELS = 1_000_000
"""Larger frames are shrunk to this, which bounds SIFT's time and memory."""
_TILES, _PER_TILE = 10, 100
"""Keypoints are rationed over the frame. Otherwise the strongest are all on grass, and none matches."""
_RATIO = 0.85
_NEIGHBOURS, _SUPPORTERS = 16, 2


class View(NamedTuple):
    """A frame of `size`, made ready for matching."""

    grey: Reading
    size: Size


class _Features(NamedTuple):
    """Points are x + iy, and a frame is a keypoint's size and direction."""

    points: NDArray[np.complex128]
    frames: NDArray[np.complex128]
    descriptors: NDArray[np.float32]


def view(reading: Reading) -> View:
    """Eight bits with even contrast, so that shade and dim 16-bit frames have keypoints too."""
    size = size_of(reading)
    shrink = min(math.sqrt(_PIXELS / (size[0] * size[1])), 1)
    working = max(round(size[0] * shrink), 1), max(round(size[1] * shrink), 1)
    grey = cv2.resize(reading.mean(axis=2, dtype=np.float32), working, interpolation=cv2.INTER_AREA)
    low, high = np.percentile(grey, [0.5, 99.5])
    levels = np.clip((grey - low) * (255 / ((high - low) or 1)), 0, 255).round().astype(np.uint8)
    return View(cv2.createCLAHE(2).apply(levels), size)


def rescale(points: NDArray[np.float64], old: Size, new: Size) -> NDArray[np.float64]:
    """(..., 2) pixels of a frame, in the same frame at another size."""
    return (points + 0.5) * np.divide(new, old) - 0.5


def match(reference: View, source: View) -> NDArray[np.float64]:
    """(N, 2, 2): each match's pixel in the reference, then in the source. Nearly all are true."""
    ours, theirs = _features(reference), _features(source)
    if min(len(ours.points), len(theirs.points)) <= _NEIGHBOURS:
        return np.empty((0, 2, 2))
    theirs = _with_inverted(theirs)
    rows, columns = _ratio_test(ours, theirs)
    pairs = np.stack([ours.points[rows], theirs.points[columns]], axis=1)
    pairs = pairs[_supported(pairs, theirs.frames[columns] / ours.frames[rows])]
    return np.stack([pairs.real, pairs.imag], axis=2)


def _features(frame: View) -> _Features:
    working = size_of(frame.grey)
    # The usual upscaling shifts keypoints by a quarter of a pixel.
    sift = cv2.SIFT.create(contrastThreshold=0.02, enable_precise_upscale=True)
    tiles: dict[tuple[float, float], list[cv2.KeyPoint]] = {}
    for k in sorted(sift.detect(frame.grey), key=lambda k: -k.response):
        tiles.setdefault((k.pt[0] * _TILES // working[0], k.pt[1] * _TILES // working[1]), []).append(k)
    if not tiles:
        return _Features(np.empty(0, complex), np.empty(0, complex), np.empty((0, 128), np.float32))
    keypoints, descriptors = sift.compute(
        frame.grey, [k for tile in tiles.values() for k in tile[:_PER_TILE]]
    )
    x, y = rescale(np.array([k.pt for k in keypoints]), working, frame.size).T
    length, degrees = np.array([(k.size * frame.size[0] / working[0], k.angle) for k in keypoints]).T
    histograms = np.asarray(descriptors, np.float32)
    roots = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))  # RootSIFT
    return _Features(x + 1j * y, length * np.exp(1j * np.radians(degrees)), roots)


def _with_inverted(features: _Features) -> _Features:
    """Add the features of the negative, since leaves are dark in red and bright in NIR.

    Inversion turns each keypoint half round, which only reverses the order of its 16 histograms.
    """
    points, frames, descriptors = features
    turned = descriptors.reshape(-1, 16, 8)[:, ::-1].reshape(-1, 128)
    return _Features(np.tile(points, 2), np.concatenate([frames, -frames]), np.vstack([descriptors, turned]))


def _ratio_test(ours: _Features, theirs: _Features) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices of distinct matches, in which no point of either frame occurs twice."""
    nearest, ratios = [], []
    for block in np.array_split(ours.descriptors, len(ours.points) // 500 + 1):
        cosines, each = block @ theirs.descriptors.T, np.arange(len(block))
        best = cosines.argmax(axis=1)
        first = cosines[each, best]
        cosines[each, best] = 0
        nearest.append(best)
        ratios.append((1.001 - first) / (1.001 - cosines.max(axis=1)))  # squared, and 1 for equal copies
    columns, squared = np.concatenate(nearest), np.concatenate(ratios)
    rows = np.argsort(squared, kind="stable")[: np.count_nonzero(squared < _RATIO**2)]
    for points in (ours.points, theirs.points[columns]):
        rows = rows[np.sort(np.unique(points[rows], return_index=True)[1])]
    return rows, columns[rows]


def _supported(pairs: NDArray[np.complex128], turns: NDArray[np.complex128]) -> NDArray[np.bool_]:
    """Which matches have neighbours that lie where their own rotation and scale put them."""
    points, targets = pairs.T
    coarse = points.astype(np.complex64)
    near = np.argsort(np.abs(coarse[:, None] - coarse), axis=1)[:, 1 : _NEIGHBOURS + 1]
    expected = turns[:, None] * (points[near] - points[:, None])
    placed = np.abs(targets[near] - targets[:, None] - expected) < 0.3 * np.abs(expected)
    alike = np.abs(turns[near] / turns[:, None] - 1) < 0.4
    return (placed & alike).sum(axis=1) >= _SUPPORTERS
