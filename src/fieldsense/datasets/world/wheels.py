"""What a microphone beside a wheel hears."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldsense.formats.audio import Sound
from fieldsense.sensors.noise import Rng, Wave, wander

RATE = 16_000
_FLOOR = 2e-4
"""The microphone's own hiss."""


class Surface(NamedTuple):
    """The tyre's rush, and the knocks of what it rolls over: each with the centre of its band."""

    color: str
    rush: float
    rush_hz: float
    knock: float
    knock_hz: float
    knocks_per_m: float
    ring_s: float
    regular: bool = False


SURFACES = {
    "trail": Surface("#c8b48c", 1, 500, 2.5, 1400, 25, 0.004),
    "grass": Surface("#8fd14f", 0.6, 2600, 0.8, 3500, 12, 0.03),
    "gravel": Surface("#7f8c9b", 0.8, 900, 5, 2800, 110, 0.002),
    "leaves": Surface("#c9702e", 0.5, 1700, 2.5, 4500, 45, 0.008),
    "planks": Surface("#7a4a28", 0.7, 300, 6, 220, 7, 0.025, regular=True),
}


def wheel_sound(legs: Sequence[tuple[str | None, float]], rng: Rng, speed: float | None = None) -> Sound:
    """A drive at `RATE`, given each leg's surface and seconds. On None the robot stands still.

    `speed` is in m/s, and wavers a little. By default each leg has its own.
    """
    parts = []
    for name, seconds in legs:
        length = round(seconds * RATE)
        speeds = (speed or rng.uniform(0.4, 1.1)) * np.exp(0.08 * wander(rng, length, seconds))
        parts.append(_rolling(SURFACES[name], speeds, rng) if name else np.zeros(length))
    wave = np.concatenate(parts)
    return (0.02 * wave + rng.normal(0, _FLOOR, len(wave))).astype(np.float32)


def _rolling(surface: Surface, speeds: Wave, rng: Rng) -> Wave:
    length, metres = len(speeds), np.cumsum(speeds) / RATE
    if surface.regular:
        hits = np.diff(np.floor(metres * surface.knocks_per_m + rng.random()), prepend=0) > 0
    else:
        hits = rng.random(length) < speeds * surface.knocks_per_m / RATE
    decay = np.exp(-np.arange(5 * surface.ring_s * RATE) / (surface.ring_s * RATE))
    knocks = np.convolve(hits * rng.lognormal(0, 0.5, length), decay)[:length] * _band(
        surface.knock_hz, length, rng
    )
    turns = 1 + 0.2 * np.sin(2 * np.pi * metres / 0.6)  # no wheel is quite round
    motor = np.sum([np.sin(2 * np.pi * 420 * k * metres) / k for k in (1, 2, 3)], axis=0)
    return speeds * (
        surface.rush * turns * _band(surface.rush_hz, length, rng) + surface.knock * knocks + 0.2 * motor
    )


def _band(centre_hz: float, length: int, rng: Rng) -> Wave:
    """Noise of unit power, about two octaves wide. No two patches of a surface sound quite alike."""
    octaves = np.log2(np.fft.rfftfreq(length, 1 / RATE).clip(1) / centre_hz) + rng.normal(0, 0.2)
    wave = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) / (1 + octaves**2), length)
    return wave / wave.std()
