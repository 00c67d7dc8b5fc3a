"""Sound files, read in blocks so that their length does not matter."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.outputs import replacing

Sound = NDArray[np.float32]
"""Samples, of which full scale is 1."""

AUDIO_SUFFIXES = ".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"
RATES = range(1000, 768_001)
MOST_CHANNELS = 64
_BLOCK = 2**18
# libsndfile reads what there is of these, and tells only its log. Recorders that write to a pipe state 2 GiB.
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_OPEN_ENDED = 0x7FFF0000
_NO_LAST_PAGE = "lacks an end-of-stream bit"


@dataclass(frozen=True)
class AudioInfo:
    rate: int
    channels: int
    length: int

    @property
    def seconds(self) -> float:
        return self.length / self.rate


class _InOrder(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read, which makes MP3's decoder lose its place."""

    def seekable(self) -> bool:
        return False


def audio_info(path: Path) -> AudioInfo:
    with _opened(path) as file:
        return AudioInfo(file.samplerate, file.channels, file.frames)


def read_blocks(path: Path) -> Iterator[Sound]:
    """The whole file as (samples, channels) blocks. One that breaks off raises an InputError."""
    with _opened(path) as file:
        count = 0
        while len(block := file.read(min(_BLOCK, file.frames - count), "float32", always_2d=True)):
            count += len(block)
            yield block
        # An MP3 file's stated length may be an estimate.
        if count < file.frames * (0.98 if file.format == "MP3" else 1):
            raise _truncated(path)


def read_part(path: Path, start: int, length: int) -> Sound:
    """(length, channels), from sample `start` on."""
    with _opened(path) as file:
        file.seek(start)
        return file.read(length, "float32", always_2d=True, fill_value=0)


def write_audio(path: Path, sound: Sound, rate: int) -> None:
    """In the format of the suffix."""
    with replacing(path) as partial:
        soundfile.write(partial, sound.clip(-1, 1), rate, format=path.suffix[1:])


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Record or copy it again.")
        with path.open("rb") as raw, _InOrder(raw.fileno(), closefd=False) as file:
            _check(path, file)
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except soundfile.SoundFileError as error:
        raise InputError(
            f"{path} is truncated, damaged, or not WAV, FLAC, OGG or MP3. Copy or convert it again."
        ) from error


def _check(path: Path, file: soundfile.SoundFile) -> None:
    sizes = [(int(stated), int(found)) for stated, found in _SHORT_DATA.findall(file.extra_info)]
    if any(found < stated < _OPEN_ENDED for stated, found in sizes) or _NO_LAST_PAGE in file.extra_info:
        raise _truncated(path)
    if not file.frames:
        raise InputError(f"{path} holds no sound. Record or copy it again.")
    if file.samplerate not in RATES or file.channels > MOST_CHANNELS:
        raise InputError(
            f"{path} has {file.channels} channels at {file.samplerate} Hz. "
            f"Convert it to at most {MOST_CHANNELS}, at {RATES[0]} to {RATES[-1]} Hz."
        )


def _truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated. Copy it again, or save what is left of it as a new file.")
