"""Ambient noise and cheap microphones, generated."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fieldsense.formats.audio import Sound

Wave = NDArray[np.float64]
Rng = np.random.Generator


def mix(sound: Sound, noise: Sound, snr_db: float) -> Sound:
    """`sound` with `noise` added, at this ratio of their powers."""
    return sound + as_loud_as(noise, sound) * np.float32(10 ** (-snr_db / 20))


def as_loud_as(noise: Sound, sound: Sound) -> Sound:
    """Without its offset. A gap in a recording of noise stays silent."""
    spread = noise.std()
    return (noise - noise.mean()) * (sound.std() / spread if spread > 1e-7 else np.float32(0))


def cheap_microphone(sound: Sound, rate: int, rng: Rng) -> Sound:
    """As a telephone hears it: 200 Hz to 7 kHz, uneven by 3 dB, peaks squeezed, and hiss 25 dB down."""
    hz = np.fft.rfftfreq(len(sound), 1 / rate).clip(1)
    band = ((1 + (200 / hz) ** 4) * (1 + (hz / 7000) ** 8)) ** -0.5
    heard = np.fft.irfft(np.fft.rfft(sound) * band * 10 ** (3 / 20 * np.sin(2.2 * np.log2(hz))), len(sound))
    limit = 4 * heard.std() + 1e-12
    return mix(
        (limit * np.tanh(heard / limit)).astype(np.float32), generated("white", len(sound), rate, rng), 25
    )


def generated(kind: str, length: int, rate: int, rng: Rng) -> Sound:
    """A new sound of one of the `KINDS`, of unit power."""
    wave = KINDS[kind](rng, length, rate)
    return (wave / wave.std()).astype(np.float32)


def wander(rng: Rng, length: int, knots: float) -> Wave:
    """A random curve of about unit spread, with this many bends."""
    count = int(knots) + 2
    return np.interp(np.linspace(0, count - 1, length), np.arange(count), rng.normal(size=count))


def _tinted(rng: Rng, wave: Wave, rate: int, slopes: tuple[float, float] = (-9, 1)) -> Wave:
    """Through a random filter, whose slope is within `slopes` dB an octave."""
    octaves = np.log2(np.fft.rfftfreq(len(wave), 1 / rate).clip(2 ** rng.uniform(5, 10)))
    bumps = np.interp(octaves, np.linspace(5, 15, 24), rng.uniform(0, 5) * rng.normal(size=24))
    gain_db = rng.uniform(*slopes) * (octaves - octaves[0]) + bumps
    return np.fft.irfft(np.fft.rfft(wave) * 10 ** (gain_db / 20), len(wave))


def _white(rng: Rng, length: int, rate: int) -> Wave:
    return rng.normal(size=length)


def _rumble(rng: Rng, length: int, rate: int) -> Wave:
    return _tinted(rng, rng.normal(size=length), rate)


def _gusts(rng: Rng, length: int, rate: int) -> Wave:
    swells = (np.exp(wander(rng, length, length / rate * 2 ** rng.uniform(-1, 3.5))) for _ in range(2))
    return np.sum([_rumble(rng, length, rate) * swell for swell in swells], axis=0)


def _harmonics(hz: Wave, rate: int) -> Wave:
    """A pulse each period."""
    return np.diff(np.floor(np.cumsum(hz) / rate), prepend=0) - hz / rate


def _over_rumble(rng: Rng, wave: Wave, rate: int) -> Wave:
    bed = _rumble(rng, len(wave), rate)
    return wave + bed * 10 ** rng.uniform(-1.5, 0) * (wave.std() or 1) / bed.std()


def _hum(rng: Rng, length: int, rate: int) -> Wave:
    hz = 2 ** rng.uniform(5, 9.5) * np.exp(rng.uniform(0, 0.01) * wander(rng, length, 2))
    return _over_rumble(rng, _tinted(rng, _harmonics(hz, rate), rate, (-12, -2)), rate)


def _voices(rng: Rng, length: int, rate: int) -> Wave:
    wave, seconds = np.zeros(length), length / rate
    for _ in range(rng.integers(1, 5)):
        hz = 2 ** rng.uniform(6.5, 8.3) * np.exp(0.12 * wander(rng, length, 5 * seconds))
        syllables = wander(rng, length, 8 * seconds).clip(0)
        wave += _tinted(rng, _harmonics(hz, rate), rate, (-9, -4)) * syllables
    return _over_rumble(rng, wave, rate)


def _clatter(rng: Rng, length: int, rate: int) -> Wave:
    wave = np.zeros(length)
    for start in rng.integers(length, size=1 + int(length / rate * 2 ** rng.uniform(0, 5))):
        decay = np.exp(-np.linspace(0, 6, int(rate * 10 ** rng.uniform(-3, -1))))[: length - start]
        wave[start : start + len(decay)] += rng.lognormal() * decay * rng.normal(size=len(decay))
    return _over_rumble(rng, _tinted(rng, wave, rate, (-4, 3)), rate)


KINDS: dict[str, Callable[[Rng, int, int], Wave]] = {
    "white": _white,
    "rumble": _rumble,
    "gusts": _gusts,
    "hum": _hum,
    "voices": _voices,
    "clatter": _clatter,
}
