"""Sound files, read in blocks so that their length does not matter."""

import os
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

_UNREADABLE = ".m4a", ".aac", ".wma", ".amr"
AUDIO_SUFFIXES = (
    ".wav",
    ".w64",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".aif",
    ".aiff",
    ".caf",
    *_UNREADABLE,
)
"""With those that cannot be read, so that they are named and not passed over."""
RATES = range(1000, 768_001)
MOST_CHANNELS = 64
_BLOCK = 2**18
_RUN_IN = 2**14
"""An MP3 frame draws on those before it, so the first ones after a seek decode as silence."""
# libsndfile reads what there is of these, and tells only its log. Recorders that write to a pipe state 2 GiB.
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_OPEN_ENDED = 0x7FFF0000
_LONG_RIFF = re.compile(r"^Length : (\d+)\n(?:.*\n)*?RIFF : (\d+)", re.MULTILINE)
_TAGS = 2**14
"""So many bytes may follow the sound."""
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
        length = sum(map(len, read_blocks(path))) if _length_is_guessed(path, file) else file.frames
        return AudioInfo(file.samplerate, file.channels, length)


def read_blocks(path: Path) -> Iterator[Sound]:
    """The whole file as (samples, channels) blocks. One that breaks off raises an InputError."""
    with _opened(path) as file:
        count = 0
        while len(block := file.read(min(_BLOCK, file.frames - count), "float32", always_2d=True)):
            count += len(block)
            yield block
        if count < file.frames and not _length_is_guessed(path, file):
            raise _truncated(path)
        unread = path.stat().st_size - os.lseek(file.name, 0, os.SEEK_CUR)
        if file.format in ("MP3", "OGG") and unread > _TAGS:
            raise _misstated(path)


def read_part(path: Path, start: int, length: int) -> Sound:
    """(length, channels), from sample `start` on."""
    with _opened(path) as file:
        lead = min(start, _RUN_IN) * (file.format == "MP3")
        file.seek(start - lead)
        return file.read(lead + length, "float32", always_2d=True, fill_value=0)[lead:]


def write_audio(path: Path, sound: Sound, rate: int) -> None:
    """In the format of the suffix."""
    with replacing(path) as partial:
        soundfile.write(partial, sound.clip(-1, 1), rate, format=path.suffix[1:])


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        if path.suffix.lower() in _UNREADABLE:
            raise InputError(f"{path} is in a format that cannot be read. Convert it to WAV or FLAC.")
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
    riff = _LONG_RIFF.search(file.extra_info)
    if file.frames > 2**62 or (riff and int(riff[1]) > int(riff[2]) + _TAGS):
        raise _misstated(path)
    if not file.frames:
        if path.stat().st_size > _TAGS:
            raise _misstated(path)
        raise InputError(f"{path} holds no sound. Record or copy it again.")
    if file.samplerate not in RATES or file.channels > MOST_CHANNELS:
        raise InputError(
            f"{path} has {file.channels} channels at {file.samplerate} Hz. "
            f"Convert it to at most {MOST_CHANNELS}, at {RATES[0]} to {RATES[-1]} Hz."
        )


def _length_is_guessed(path: Path, file: soundfile.SoundFile) -> bool:
    """An MP3 file may state it in its first frame, which follows any ID3 tag."""
    if file.format != "MP3":
        return False
    with path.open("rb") as raw:
        tag = raw.read(10)
        raw.seek(10 + sum(byte << 7 * i for i, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0)
        return not re.search(b"Xing|Info", raw.read(64))


def _misstated(path: Path) -> InputError:
    return InputError(
        f"{path} holds more sound than its header says. Convert it to a new file, as ffmpeg does."
    )


def _truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated. Copy it again, or save what is left of it as a new file.")
