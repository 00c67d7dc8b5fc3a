"""Bad conditions, simulated: for measuring a model's robustness and for training it in."""

from collections.abc import Callable
from statistics import NormalDist

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading, Sensor

STRENGTHS = (1, 2, 3)

_Field = NDArray[np.float32]
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)], np.float32)


def applies(name: str, sensor: Sensor, is_reference: bool) -> bool:
    """Whether this sensor can suffer this degradation. The reference is the one that labels align with."""
    image = sensor.kind == "image"
    daylight = sensor.is_photo and sensor.channels == 3
    return {
        "darkness": daylight,
        "glare": daylight,
        "blur": image,
        "fog": daylight,
        "noise": True,
        "holes": not image,
        "misalignment": not is_reference,
    }[name]


def degrade(reading: Reading, sensor: Sensor, name: str, strength: int, rng: Generator) -> Reading:
    """A new reading of the same shape and type, degraded at strength 1 (mild), 2 or 3 (severe)."""
    if name not in DEGRADATIONS or strength not in STRENGTHS:
        raise ValueError(f"There is no {name!r} of strength {strength}: use {DEGRADATIONS} at {STRENGTHS}.")
    if not applies(name, sensor, is_reference=False):
        raise ValueError(f"{name!r} does not apply to {sensor.name}.")
    effect, amounts = _EFFECTS[name]
    return effect(np.ascontiguousarray(reading), sensor, amounts[strength - 1], rng).reshape(reading.shape)


def _darkness(reading: Reading, sensor: Sensor, gain: float, rng: Generator) -> Reading:
    """Less light over the same read noise."""
    low, high = sensor.span
    return _mix(reading, gain, _grain(reading, rng), 0.006 * (high - low), (1 - gain) * low)


def _glare(reading: Reading, sensor: Sensor, radius: float, rng: Generator) -> Reading:
    """A light in the upper half that burns out a disc and veils its surroundings."""
    height, width = reading.shape[:2]
    y, x = np.ogrid[0:1:24j, 0:1:24j]
    squared = ((y - rng.uniform(0.1, 0.5)) * height) ** 2 + ((x - rng.uniform(0.15, 0.85)) * width) ** 2
    opacity = 1.3 / (1 + squared / (radius**2 * height * width)) ** 1.5
    return _veil(reading, np.minimum(opacity, 1), sensor.span[1])


def _fog(reading: Reading, sensor: Sensor, density: float, rng: Generator) -> Reading:
    """Patchy, and thicker towards the top of the frame, where a robot's view is usually farthest."""
    low, high = sensor.span
    distance = np.linspace(1.2, 0.6, 5)[:, None] * rng.uniform(0.85, 1.15, (5, 6))
    return _veil(reading, 1 - np.exp(-density * distance), low + rng.uniform(0.7, 0.85) * (high - low))


def _blur(reading: Reading, sensor: Sensor, width: float, rng: Generator) -> Reading:
    """Defocus. Two box filters are nearly a Gaussian, at a cost that does not grow with its width."""
    side = 2 * max(round(width * min(reading.shape[:2]) / 2), 1) + 1
    return cv2.blur(cv2.blur(reading, (side, side)), (side, side))


def _noise(reading: Reading, sensor: Sensor, sigma: float, rng: Generator) -> Reading:
    if sensor.kind == "depth":  # the error grows with distance, and holes stay holes
        return reading * (1 + sigma / 2 * _grain(reading, rng))
    low, high = sensor.span
    return _mix(reading, 1, _grain(reading, rng), sigma * (high - low))


def _holes(reading: Reading, sensor: Sensor, share: float, rng: Generator) -> Reading:
    """Ragged patches, as dark, shiny and sunlit surfaces leave them."""
    patches = _stretch(rng.random((7, 9)), reading) + 0.3 * _stretch(rng.random((36, 48)), reading)
    sample = np.sort(patches[::4, ::4], axis=None)
    return reading * (patches >= sample[int(share * sample.size)])


def _misalignment(reading: Reading, sensor: Sensor, pixels: float, rng: Generator) -> Reading:
    """A shift by whole pixels, so that no depth is invented at an edge."""
    angle = rng.uniform(0, 2 * np.pi)
    right, down, margin = round(pixels * np.cos(angle)), round(pixels * np.sin(angle)), round(pixels)
    border = cv2.BORDER_CONSTANT if sensor.kind == "depth" else cv2.BORDER_REPLICATE
    padded = cv2.copyMakeBorder(reading, margin + down, margin - down, margin + right, margin - right, border)
    return padded[margin:-margin, margin:-margin].copy()


def _grain(like: Reading, rng: Generator) -> _Field:
    """Standard normal noise, looked up from random bytes: much faster than drawing it."""
    words = rng.integers(0, 2**64, like.size // 8 + 1, dtype=np.uint64)
    rows = words.view(np.uint8)[: like.size].reshape(len(like), -1)
    return np.asarray(cv2.LUT(rows, _NORMAL_QUANTILES), np.float32).reshape(like.shape)


def _stretch(coarse: NDArray[np.floating], like: Reading) -> _Field:
    """A smooth field with the shape of a reading."""
    height, width, channels = like.shape
    planes = coarse.astype(np.float32)[..., None].repeat(channels, axis=2)
    return np.asarray(cv2.resize(planes, (width, height)), np.float32).reshape(like.shape)


def _veil(reading: Reading, opacity: NDArray[np.floating], light: float) -> Reading:
    change = _stretch(opacity, reading)
    change *= np.subtract(light, reading, dtype=np.float32)
    return _mix(reading, 1, change, 1)


def _mix(reading: Reading, gain: float, field: _Field, weight: float, offset: float = 0) -> Reading:
    """gain * reading + weight * field + offset, rounded and clipped if the reading is 8-bit."""
    depth = cv2.CV_8U if reading.dtype == np.uint8 else cv2.CV_32F
    return cv2.addWeighted(reading, gain, field, weight, offset, dtype=depth)


_EFFECTS: dict[str, tuple[Callable[[Reading, Sensor, float, Generator], Reading], tuple[float, ...]]] = {
    "darkness": (_darkness, (0.5, 0.25, 0.1)),  # the brightness that remains
    "glare": (_glare, (0.2, 0.35, 0.6)),  # radius, as a share of the frame's size
    "blur": (_blur, (0.0125, 0.025, 0.05)),  # filter width, as a share of the shorter side
    "fog": (_fog, (0.5, 1.0, 1.8)),  # optical depth
    "noise": (_noise, (0.03, 0.08, 0.16)),  # sigma, as a share of the span; half of it for distances
    "holes": (_holes, (0.1, 0.3, 0.6)),  # share of the frame
    "misalignment": (_misalignment, (2, 4, 8)),  # pixels
}
DEGRADATIONS = tuple(_EFFECTS)
