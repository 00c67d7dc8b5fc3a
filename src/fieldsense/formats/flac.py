"""Writing FLAC as the sound comes, so that its length does not matter."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from fieldsense.formats.audio import Sound
from fieldsense.formats.outputs import replacing

_MOST_CHANNELS = 8


def write_flac(path: Path, chunks: Iterator[Sound], rate: int) -> None:
    """(samples, channels) chunks, at least one. Samples of up to 24 bits are kept exactly."""
    first = next(chunks)
    channels = min(first.shape[1], _MOST_CHANNELS)
    with replacing(path) as partial, soundfile.SoundFile(partial, "w", rate, channels, "PCM_24") as file:
        for chunk in chain([first], chunks):
            whole = np.nan_to_num(chunk[:, :channels].astype(float)) * 2**31
            file.write(whole.clip(-(2**31), 2**31 - 1).astype(np.int32))
