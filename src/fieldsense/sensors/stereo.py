"""Depth from a rectified stereo pair, by semi-global matching (Hirschmüller, 2005)."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import size_of, size_text
from fieldsense.sensors.spec import Reading

_BLOCK = 5
_SURVEY_WIDTH, _SURVEY_RANGE = 192, 64
"""A small copy of the pair is searched over a third of its width, to learn how far to search the pair."""
_LEAST_DISPARITY = 0.5
_SURROUNDINGS, _LEAST_CORRELATION = (11, 11), 0.5
_LEAST_SIDE = 16


def stereo_depth(left: Reading, right: Reading, camera: Camera | None) -> Reading:
    """(H, W, 1) metres as the left camera sees them, and 0 where unknown. Both eyes share `camera`."""
    if camera is None or camera.baseline is None:
        raise InputError(
            "Depth from a stereo pair needs the camera and the metres between its two lenses: "
            "camera: {fx: ..., fy: ..., cx: ..., cy: ..., baseline: ...}"
        )
    shift = disparity(left, right)
    at_one_pixel = camera.resized(size_of(left)).fx * camera.baseline
    return np.divide(at_one_pixel, shift, out=np.zeros_like(shift), where=shift > 0)[..., None]


def disparity(left: Reading, right: Reading) -> NDArray[np.float32]:
    """(H, W): how many pixels further left the right image shows each pixel, and 0 where unknown."""
    width, _ = size = size_of(left)
    if size_of(right) != size or min(size) < _LEAST_SIDE:
        raise InputError(
            f"The left image is {size_text(size)} and the right one {size_text(size_of(right))}. "
            f"Give a rectified pair of one size, at least {_LEAST_SIDE} pixels a side."
        )
    pair = _greys(left, right)
    if (reach := _survey(pair)) is None:  # one eye may only be stale, which must not stop a robot
        return np.zeros(pair[0].shape, np.float32)
    return _match(pair[0], pair[1], 16 * math.ceil(reach * width / _SURVEY_WIDTH / 16))


def swapped(left: Reading, right: Reading) -> bool:
    """Whether the pair matches only with its eyes exchanged."""
    return _survey(_greys(left, right)) is None


def _greys(left: Reading, right: Reading) -> list[Reading]:
    pair = [
        cv2.cvtColor(eye, cv2.COLOR_RGB2GRAY) if eye.shape[2] == 3 else eye[..., 0] for eye in (left, right)
    ]
    if all(grey.dtype == np.uint8 for grey in pair):
        return pair
    # Matching needs only contrast, so here a scale from the frame itself does no harm.
    spans = [np.percentile(grey[::4, ::4], [0.5, 99.5]) for grey in pair]
    return [np.interp(grey, span, (0, 255)).astype(np.uint8) for grey, span in zip(pair, spans, strict=True)]


def _survey(pair: list[Reading]) -> float | None:
    """The largest disparity worth searching, with a margin. None if the eyes seem exchanged."""
    width, height = size_of(pair[0])
    small = _SURVEY_WIDTH, max(round(height * _SURVEY_WIDTH / width), _LEAST_SIDE)
    left, right = (cv2.resize(grey, small, interpolation=cv2.INTER_AREA) for grey in pair)
    found = _match(left, right, _SURVEY_RANGE)
    matched = np.count_nonzero(found) / found.size
    if matched < 0.4:
        exchanged = np.count_nonzero(_match(right, left, _SURVEY_RANGE)) / found.size
        if exchanged > max(0.5, 2 * matched):
            return None
    return min(1.2 * float(found.max()) + 2, _SURVEY_RANGE)


def _match(left: Reading, right: Reading, reach: int) -> NDArray[np.float32]:
    matcher = cv2.StereoSGBM.create(  # a new one each time: it holds buffers, which threads must not share
        numDisparities=reach,
        blockSize=_BLOCK,
        P1=8 * _BLOCK**2,
        P2=32 * _BLOCK**2,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=10,
        speckleWindowSize=max(left.size // 2000, 30),
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # OpenCV gives up on the first `reach` columns, though most of them are in view of both eyes.
    padded = (cv2.copyMakeBorder(grey, 0, 0, reach, 0, cv2.BORDER_REPLICATE) for grey in (left, right))
    shift = np.divide(matcher.compute(*padded)[:, reach:], 16, dtype=np.float32)
    shift[(shift < _LEAST_DISPARITY) | (shift > np.arange(left.shape[1]))] = 0
    shift *= _alike(left, right, shift)
    return shift


def _alike(left: Reading, right: Reading, shift: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Where the matched surroundings correlate. The matcher also answers on blank sky and on noise."""
    grid = np.indices(shift.shape, np.float32)
    a = left.astype(np.float32)
    b = cv2.remap(right.astype(np.float32), grid[1] - shift, grid[0], cv2.INTER_LINEAR)
    a, b = (plane - cv2.blur(plane, _SURROUNDINGS) for plane in (a, b))
    ab, aa, bb = (cv2.blur(product, _SURROUNDINGS) for product in (a * b, a * a, b * b))
    return np.asarray(ab * np.abs(ab) > _LEAST_CORRELATION**2 * aa * bb + 1e-3)
