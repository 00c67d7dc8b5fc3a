"""From a microphone's samples to clips at a network's rate."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.audio import MOST_CHANNELS, Sound

MUTE_DB = -200.0
"""The level of digital silence."""
SILENCE, UNKNOWN = "silence", "unknown"
"""The answers that are no terrain."""


def mono(audio: NDArray[Any]) -> Sound:
    """(samples,) or (samples, channels), in floats or in integers that fill their type."""
    audio = np.asarray(audio)
    if audio.ndim not in (1, 2) or (audio.ndim == 2 and not 0 < audio.shape[1] <= MOST_CHANNELS):
        raise InputError(f"Audio has the shape (samples,) or (samples, channels), not {audio.shape}.")
    if audio.dtype.kind != "f" and audio.dtype.name not in ("uint8", "int16", "int32"):
        raise InputError(f"Audio of type {audio.dtype} has no known full scale. Give floats from -1 to 1.")
    sound = audio.astype(np.float32)
    if audio.dtype.kind != "f":
        half = 2 ** (8 * audio.itemsize - 1)
        sound = (sound - half * (audio.dtype.kind == "u")) / half
    if sound.ndim == 2:
        sound = sound @ np.full(sound.shape[1], 1 / sound.shape[1], np.float32)
    if not np.isfinite(sound).all():
        raise InputError("The audio holds NaN or infinity. Check the driver or the converter that made it.")
    return sound


def level_db(sound: Sound) -> float:
    """The power without its constant offset, against full scale."""
    return max(10 * math.log10(float(sound.var(dtype=np.float64)) or 1e-30), MUTE_DB)


def resample(sound: Sound, length: int) -> Sound:
    """The same stretch of time in `length` samples. It needs no later sample, so it adds no delay."""
    if len(sound) == length:
        return sound
    spectrum = np.fft.rfft(sound, norm="forward")[: (min(len(sound), length) + 1) // 2]
    return np.fft.irfft(spectrum, length, norm="forward").astype(np.float32, copy=False)


def check_length(name: str, seconds: float, clip_s: float) -> None:
    if seconds < clip_s - 1e-6:
        raise InputError(
            f"{name} is too short: {seconds:.3f} s, where a clip takes {clip_s:g} s. "
            "Leave it out, or train with a smaller `clip_s` in the config file."
        )


class Cutter:
    """Cuts chunks of any length into clips. The clips do not depend on where the chunks ended."""

    def __init__(self, rate: int, clip_s: float, hop_s: float) -> None:
        self.rate, self._length, self._hop = rate, round(clip_s * rate), hop_s * rate
        self.heard = self._count = 0
        self._kept: list[Sound] = []

    def __call__(self, chunk: Sound) -> Iterator[tuple[int, Sound]]:
        """The number and the samples of each clip that `chunk` completes."""
        self.heard += len(chunk)
        if self._start + self._length > self.heard:
            self._kept += [chunk.copy()] * bool(len(chunk))
            return
        sound = np.concatenate([*self._kept, chunk])
        first = self.heard - len(sound)
        while (start := self._start) + self._length <= self.heard:
            self._count += 1
            yield self._count - 1, sound[start - first :][: self._length]
        self._kept = [sound[self._start - first :].copy()]

    @property
    def _start(self) -> int:
        return int(self._count * self._hop + 1e-6)
