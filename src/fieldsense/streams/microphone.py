"""Sound as it arrives."""

import queue
import time
from collections.abc import Iterator
from typing import Any

from fieldsense.errors import InputError
from fieldsense.formats.audio import Sound

_CHUNK_S = 0.05
_BACKLOG = 200
_PATIENCE_S = 3


def microphone(device: str | int | None = None) -> Iterator[tuple[Sound, int, float]]:
    """Endless chunks, each with its rate and its start in seconds. Sound that was lost leaves a gap in those.

    `device` is a number or a part of a name, as `python -m sounddevice` lists them.
    """
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise InputError(
            'A microphone needs sounddevice and PortAudio. Run: pip install ".[microphone]", '
            "and on Debian or Ubuntu: apt install libportaudio2"
        ) from error
    chunks: queue.Queue[tuple[Sound, float]] = queue.Queue(_BACKLOG)
    next_s, opened = 0.0, time.monotonic()

    def arrive(chunk: Sound, length: int, _: Any, status: Any) -> None:
        nonlocal next_s
        if status.input_overflow:  # the driver does not say how much it dropped
            next_s = max(next_s, time.monotonic() - opened - length / rate)
        if not chunks.full():
            chunks.put((chunk.copy(), next_s))
        next_s += length / rate

    try:
        found = sounddevice.query_devices(device, "input")
        rate, channels = round(found["default_samplerate"]), min(found["max_input_channels"], 2)
        with sounddevice.InputStream(
            rate, round(_CHUNK_S * rate), device, channels, "float32", callback=arrive
        ):
            while True:
                chunk, stamp = chunks.get(timeout=_PATIENCE_S)
                yield chunk, rate, stamp
    except (sounddevice.PortAudioError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(":.")
        raise InputError(f"The microphone cannot be opened: {cause}. See: python -m sounddevice") from error
    except queue.Empty:
        raise InputError("The microphone has stopped giving sound. Check that it is plugged in.") from None
