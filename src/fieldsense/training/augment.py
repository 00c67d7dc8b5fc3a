"""Random changes of view and of light."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fieldsense.sensors.degrade import DEGRADATIONS, STRENGTHS, applies, degrade
from fieldsense.sensors.sizes import Size
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.training.config import Augmentation


def random_view(
    frame: Size, crop: Size, focus: tuple[int, int] | None, settings: Augmentation, rng: Generator
) -> NDArray[np.float64]:
    """The 2x3 map from a crop's pixels to the frame's. The crop holds the point `focus`, if given."""
    zoom = math.exp(rng.uniform(*np.log(sorted(settings.scale))))
    angle = math.radians(rng.uniform(-1, 1) * settings.rotation_deg)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    side = -1 if settings.flip and rng.random() < 0.5 else 1
    linear = turn @ np.array([[side, rng.uniform(-1, 1) * settings.skew], [0, 1]]) / zoom

    middle, reach = (np.array(frame) - 1) / 2, np.array(crop) / zoom / 2
    room, draw = np.abs(np.array(frame) / 2 - reach), rng.uniform(-1, 1, 2)
    # Overshooting and clipping shows the frame's edges as often as its middle.
    offset = 1.2 * draw * room if focus is None else focus - middle + 0.8 * draw * reach
    centre = middle + np.clip(offset, -room, room)
    return np.column_stack([linear, centre - linear @ ((np.array(crop) - 1) / 2)])


def warp_picture(picture: Reading, view: NDArray[np.float64], crop: Size) -> Reading:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(picture, view, crop, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return warped.reshape(*crop[::-1], -1)


def warp_labels(labels: NDArray[np.uint8], view: NDArray[np.float64], crop: Size) -> Reading:
    return cv2.warpAffine(labels, view, crop, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, borderValue=255)


def mix(batches: Sequence[Reading], share: float, rng: Generator) -> None:
    """CutMix, in place: some samples get a patch of the one before, alike in each (N, H, W[, C]) batch.

    A class then has to be recognised by its own looks, not by the few scenes in which it was labelled.
    """
    count, *frame = batches[0].shape[:3]
    originals = [batch.copy() for batch in batches]
    for index in np.flatnonzero(rng.random(count) < share):
        height, width = (rng.uniform(0.35, 0.8, 2) * frame).astype(int)
        top, left = rng.integers(np.subtract(frame, (height, width)))
        patch = slice(top, top + height), slice(left, left + width)
        for batch, original in zip(batches, originals, strict=True):
            batch[index][patch] = original[index - 1][patch]


def relight(picture: Reading, settings: Augmentation, rng: Generator) -> Reading:
    """Exposure, contrast, colour and vignetting, on levels from 0 to 255."""
    channels = picture.shape[2]
    gain, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * (
        settings.gain,
        settings.contrast,
        settings.colour,
    )
    tint = gain * (1 + rng.uniform(-1, 1, (channels, 1)) * settings.colour / 4 * (channels > 1))
    blend = saturation * np.eye(channels) + (1 - saturation) / channels
    if settings.hue and channels > 1:
        blend = _hue_turn(rng.uniform(-1, 1) * settings.hue) @ blend
    lift = tint * (1 - contrast) * picture[::8, ::8].mean() + rng.uniform(-1, 1) * settings.brightness
    lit = cv2.transform(picture, np.hstack([tint * contrast * blend, lift])).reshape(picture.shape)
    if rng.random() < settings.vignette:
        y, x = (np.linspace(-1, 1, length, dtype=np.float32) ** 2 for length in picture.shape[:2])
        at_corners = rng.uniform(min(settings.vignette_strength), max(settings.vignette_strength))
        lit = (lit * (1 - at_corners / 2 * (y[:, None] + x))[..., None]).astype(picture.dtype)
    return lit if lit.dtype == np.uint8 else lit.clip(0, 255)


def _hue_turn(share: float) -> NDArray[np.float64]:
    """The rotation of RGB about the grey axis by a share of the colour circle."""
    return np.asarray(cv2.Rodrigues(np.full(3, 2 * math.pi * share / math.sqrt(3)))[0], np.float64)


def spoil(reading: Reading, sensor: Sensor, is_reference: bool, rng: Generator) -> Reading:
    """One of the conditions that this sensor may meet, at some strength."""
    name = rng.choice([name for name in DEGRADATIONS if applies(name, sensor, is_reference)])
    return degrade(reading, sensor, str(name), int(rng.choice(STRENGTHS)), rng)
