"""Recognising a sensor that delivers frames but no information.

Dropping a working sensor costs more than keeping a doubtful one, so every rule asks for the absence of
structure, never merely for a dark, flat or noisy frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading, Sensor

# Images are judged in levels: 0 to 255 over the sensor's span.
_BLACK = 24  # above the black of video, 16
_WHITE = 245
_VISIBLE = 4  # the least contrast between two regions that counts as a picture
_NOISY_LEVELS = 4  # mean deviation; weaker grain is what a working camera sees on a blank wall
_NOISY_DEPTH = 0.04  # likewise, as a fraction of the distance
_LEAST_VALID = 0.015  # a lidar projected into the image fills more
_CHANCE = 8  # standard errors: pure noise reaches about 4, and more after JPEG
_LEAST_PIXELS = 32  # in a region; with fewer, not even a sharp picture could beat chance

_FROZEN_S = 0.5
_FROZEN_REPEATS = 5
_FROZEN_REPEATS_UNSTAMPED = 8  # 9 Hz beside 60 Hz repeats a frame 6 times
_GAP_S, _GAP_STEPS = 1.0, 5


def fault(reading: Reading, sensor: Sensor) -> str | None:
    """Why this frame is dead: "black", "saturated", "constant", "invalid" or "noise". None if it is not."""
    if _plainly_alive(reading, sensor):
        return None
    if sensor.kind == "depth":
        return _depth_fault(reading)
    return _image_fault(reading, sensor)


def signature(reading: Reading) -> bytes:
    """A copy of some rows, by which a repeated frame is known even if the caller reuses its buffer."""
    return np.ascontiguousarray(reading[:: max(len(reading) // 64, 1)]).tobytes()


@dataclass
class _Track:
    """A sensor's latest frame, and what has happened since it first came."""

    signature: bytes
    since: float | None
    repeats: int = 0
    missed: int = 0  # repeats during which another sensor changed
    frozen: bool = False  # it stays so until it changes, whatever the others then do

    def stale(self, repeats: int, stamp: float | None) -> bool:
        if stamp is None or self.since is None:
            return repeats >= _FROZEN_REPEATS_UNSTAMPED
        return repeats >= _FROZEN_REPEATS and stamp - self.since >= _FROZEN_S


class Monitor:
    """Watches one stream of frames for dead sensors. Stamps are in seconds."""

    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._sensors = {sensor.name: sensor for sensor in sensors}
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames, as happens by itself when the stamps jump."""
        self._tracks: dict[str, _Track] = {}
        self._stamp: float | None = None
        self._step = np.inf

    def dead(self, readings: Mapping[str, Reading]) -> dict[str, str]:
        """The sensors that this frame alone shows to be dead. Any thread may call it."""
        return {name: why for name, frame in readings.items() if (why := fault(frame, self._sensors[name]))}

    def faults(
        self,
        readings: Mapping[str, Reading],
        stamp: float | None = None,
        dead: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """The `dead` sensors, which may be given, and the frozen ones. Call it once a frame, in order."""
        dead = self.dead(readings) if dead is None else dead
        alive = {name: signature(frame) for name, frame in readings.items() if name not in dead}
        return {**dead, **self._frozen(alive, stamp)}

    def _frozen(self, signatures: Mapping[str, bytes], stamp: float | None) -> dict[str, str]:
        advanced = self._advance(stamp)
        known = {name: self._tracks[name] for name in signatures if name in self._tracks}
        repeated = {name: track for name, track in known.items() if track.signature == signatures[name]}
        for name in signatures.keys() - repeated.keys():
            self._tracks[name] = _Track(signatures[name], stamp)
        if advanced:
            for track in repeated.values():
                track.repeats += 1
                track.missed += len(repeated) < len(known)
        # With every sensor at a standstill it is the world, or the playback, that has stopped.
        if not all(self._tracks[name].stale(self._tracks[name].repeats, stamp) for name in signatures):
            for track in repeated.values():
                track.frozen |= track.stale(track.missed, stamp)
        return {name: "frozen" for name, track in repeated.items() if track.frozen}

    def _advance(self, stamp: float | None) -> bool:
        """Move the clock, starting afresh after a jump. False if no time has passed."""
        previous = self._stamp
        if stamp is None or previous is None:
            if stamp != previous:
                self.reset()
        elif stamp == previous:
            return False
        elif 0 < stamp - previous <= max(_GAP_S, _GAP_STEPS * self._step):
            self._step = stamp - previous
        else:
            self.reset()
        self._stamp = stamp
        return True


def _plainly_alive(reading: Reading, sensor: Sensor) -> bool:
    """Whether a few thousand samples already show a scene. Nearly every real frame ends here."""
    sample = _thinned(reading, 40, least_stride=3)[..., reading.shape[2] // 2].astype(np.float32)
    if sensor.kind == "depth":
        deviations, valid = _log_deviations(sample)
        if np.count_nonzero(valid) < 4 * _LEAST_VALID * valid.size:
            return False
        least_spread = 0.001  # above the rounding errors of a constant
    else:
        deviations = _levels(sample, sensor)
        deviations -= deviations.sum() / deviations.size
        least_spread = _VISIBLE
    energy = np.vdot(deviations, deviations)
    # Diagonal neighbours, since a dead imager's noise often runs along its rows or columns.
    shared = np.vdot(deviations[1:, 1:], deviations[:-1, :-1])
    return bool(energy > least_spread**2 * sample.size and shared > max(0.25, 5 / sample.size**0.5) * energy)


def _image_fault(reading: Reading, sensor: Sensor) -> str | None:
    pixels = np.ascontiguousarray(_thinned(reading, 180))
    # Luma, because JPEG smears colour noise into blotches.
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    levels = _levels(grey.astype(np.float32), sensor)
    mean = levels.mean()
    if np.ptp(_region_means(levels)) < _VISIBLE and not _BLACK < mean < _WHITE:
        return "black" if mean <= _BLACK else "saturated"
    if np.ptp(levels) == 0:
        return "constant"
    return "noise" if _is_noise(levels - mean, np.ones(levels.shape, bool), _NOISY_LEVELS) else None


def _depth_fault(reading: Reading) -> str | None:
    if np.count_nonzero(reading > 0) < _LEAST_VALID * reading.size:
        return "invalid"
    if np.ptp(reading) == 0:
        return "constant"
    return "noise" if _is_noise(*_log_deviations(_thinned(reading, 180)[..., 0]), _NOISY_DEPTH) else None


def _is_noise(deviations: NDArray[np.float32], valid: NDArray[np.bool_], least_spread: float) -> bool:
    """Whether the pixels vary strongly, yet no region differs from the rest by more than chance."""
    count = int(np.count_nonzero(valid))
    if np.abs(deviations).sum() <= least_spread * count:
        return False
    spread = np.sqrt(np.vdot(deviations, deviations) / count)
    means, cover = _region_means(deviations), _region_means(valid.astype(np.float32))
    pixels = valid.size / means.size
    if min(means.shape) < 2 or cover.max() * pixels < _LEAST_PIXELS:
        return False
    # The cap gives small frames, where chance is wide, the benefit of the doubt.
    limits = spread * np.sqrt(cover) * min(_CHANCE / pixels**0.5, 0.7)
    return bool((np.abs(means) <= limits).all())


def _region_means(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    side = max(min(plane.shape) // 10, 8)
    height, width = (max(length // side, 1) for length in plane.shape)
    return np.asarray(cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA))


def _thinned(reading: Reading, samples: int, least_stride: int = 1) -> Reading:
    """At least this many samples along the shorter side, where there are so many."""
    stride = max(min(reading.shape[:2]) // samples, least_stride)
    return reading[stride // 2 % len(reading) :: stride, ::stride]


def _levels(values: NDArray[np.float32], sensor: Sensor) -> NDArray[np.float32]:
    low, high = sensor.span
    return np.asarray((values.clip(low, high) - low) * (255 / ((high - low) or 1)), np.float32)


def _log_deviations(metres: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Log depth about its mean, with 0 in the holes, and where it is valid."""
    valid = metres > 0
    logs = np.log(np.where(valid, metres, 1))
    return (logs - logs.sum() / max(int(np.count_nonzero(valid)), 1)) * valid, valid
