"""A bag's sound, cut where some was lost, with the time at which each stretch began."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.audio import RATES, Sound
from fieldsense.formats.ros_messages import sound_of, stamp_ns
from fieldsense.streams.recording.frames import Recording

_BREAK_NS = 50_000_000
"""Sound that is this far from where its samples put it starts a new stretch."""
_LONGEST_DELAY_NS = 2 * 10**9
_MOST_BREAKS_HZ = 0.5
"""Taking 44.1 kHz for 48, or the reverse, makes one to two breaks a second."""


class Stretch(NamedTuple):
    start_ns: int
    rate: int
    chunks: Iterator[Sound]


def stretches(recording: Recording, rate: int | None = None) -> Iterator[Stretch]:
    """Use each one's chunks before taking the next. `rate` is for sound whose messages state none."""
    timing = [(start, len(sound), own) for start, sound, own in _chunks(recording, rate)]
    if not timing:
        return
    times, lengths, rates = np.array(timing, np.int64).T
    starts = _starts(times, np.rint((lengths.cumsum() - lengths) * (1e9 / rates[0])).astype(np.int64))
    if len(set(starts)) > 2 + _MOST_BREAKS_HZ * lengths.sum() / rates[0]:
        timed = lengths[:-1].sum() * 1e9 / max(times[-1] - times[0], 1)
        raise InputError(
            f"{recording.bag.path}: {recording.topics['audio']} breaks off all the time, as raw sound at "
            f"{rates[0]} Hz. Its stamps suggest {timed:.0f} Hz. Check the rate, and record with format:=wave."
        )
    for start, group in groupby(zip(starts, _chunks(recording, rate), strict=True), itemgetter(0)):
        yield Stretch(start, int(rates[0]), (sound for _, (_, sound, _) in group))


def _chunks(recording: Recording, rate: int | None) -> Iterator[tuple[int, Sound, int]]:
    """Each with the latest time at which it can have begun, and its rate."""
    info, last = recording.info("audio"), -1
    for message in recording.messages([recording.topics["audio"]]):
        with recording.blaming(message):
            sound, stated = sound_of(message.body, info and info.body)
            if not (own := stated or rate) or own not in RATES:
                raise InputError("No audio_info states its rate. If it is mono S16LE, give --rate.")
        if len(sound) and message.stamp_ns >= last:
            last = message.stamp_ns
            # With no header, the stamp is that of its arrival, which follows its last sample.
            yield last - (0 if stamp_ns(message.body) else round(len(sound) * 1e9 / own)), sound, own


def _starts(times: np.ndarray, heard: np.ndarray) -> list[int]:
    """For each chunk, the start of its stretch. `heard` is how long all the chunks before it lasted.

    A chunk can arrive late but not early. So a delay is soon caught up, whereas a loss is not.
    """
    lags, ends = times - heard, np.searchsorted(heard, heard + _LONGEST_DELAY_NS)
    starts: list[int] = []
    held = start = 0
    for index, end in enumerate(ends):
        lag = int(lags[index:end].min())
        if not starts or abs(lag - held) > _BREAK_NS:
            held, start = lag, max(lag + int(heard[index]), start + 1)
        starts.append(start)
    return starts
