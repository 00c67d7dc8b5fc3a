"""The terrain predictor: sound in, timed answers out."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph
from fieldsense.errors import InputError
from fieldsense.formats.audio import RATES, Sound, audio_info, read_blocks
from fieldsense.metrics.confidence import softmax
from fieldsense.runtime.manifest import TerrainManifest
from fieldsense.sensors.sound import SILENCE, UNKNOWN, Cutter, check_length, level_db, mono, resample
from fieldsense.streams.microphone import microphone
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.stamps import check_stamp

INPUTS, OUTPUTS = ("clip", "memory"), ("scores", "next_memory")
"""A graph without memory has only the first of each. The first score is that of no terrain."""

_GAP_S = 0.25
_DOUBT = 0.25
"""How far from chance towards certainty a class must get."""


@dataclass(frozen=True)
class Window:
    """What a model made of one clip."""

    start_s: float
    end_s: float
    label: str
    """One of the model's `classes`, or "silence", or "unknown"."""
    confidence: float
    """The chance that a class is right; for "unknown", that of the likeliest one."""
    level_db: float
    """Against full scale."""
    probabilities: NDArray[np.float32] = field(repr=False, compare=False)
    """Of each class, if this is a terrain at all. All zero for silence."""


@dataclass
class _Stream:
    cutter: Cutter
    memory: dict[str, NDArray[np.float32]]
    origin_s: float = 0


class TerrainClassifier:
    """Call it with each new chunk of a stream: `model(audio=chunk, rate=44100)`. Give each stream its own.

    A window whose confidence is under `min_confidence` is unknown.
    """

    def __init__(self, manifest: TerrainManifest, graph: Graph) -> None:
        self.manifest, self.graph, self.engine = manifest, graph, graph.variant.name
        self.classes, self.colors = manifest.classes, manifest.colors
        self.min_confidence = _DOUBT + (1 - _DOUBT) / len(self.classes)
        self._stream: _Stream | None = None

    def __call__(self, audio: NDArray[Any], rate: int, stamp: float | None = None) -> list[Window]:
        """The windows that this chunk of (samples,) or (samples, channels) completes.

        Times count from the first chunk, or are on the clock of `stamp`: that of the chunk's first sample.
        After a gap in the stamps, or at another rate, earlier sound is forgotten.
        """
        if not isinstance(rate, int | float | np.number) or rate not in RATES:
            raise InputError(f"rate is in samples a second, from {RATES[0]} to {RATES[-1]}, not {rate!r}.")
        check_stamp(stamp)
        sound, stream = mono(audio), self._stream or self._new_stream(int(rate))
        expected = stream.origin_s + stream.cutter.heard / stream.cutter.rate
        now = expected if stamp is None else stamp
        if rate != stream.cutter.rate or abs(now - expected) > _GAP_S:
            stream = self._new_stream(int(rate), now)
        else:
            stream.origin_s += now - expected
        self._stream = stream
        return [self._judge(stream, *clip) for clip in stream.cutter(sound)]

    def reset(self) -> None:
        """Forget the earlier sound, and count time from 0 again."""
        self._stream = None

    def read(self, path: Path | str) -> Iterator[Window]:
        """The windows of a sound file, which is read a little at a time."""
        info = audio_info(Path(path))
        check_length(str(path), info.seconds, self.manifest.clip_s)
        return self.windows(read_blocks(Path(path)), info.rate, self.graph.callers)

    def listen(self, device: str | int | None = None) -> Generator[Window, None, None]:
        """The windows of a microphone, without end. `device` is its number or a part of its name."""
        self.reset()
        for chunk, rate, stamp in microphone(device):
            yield from self(chunk, rate, stamp)

    def windows(self, chunks: Iterable[NDArray[Any]], rate: int, workers: int = 1) -> Iterator[Window]:
        """Those of a stream of its own. Any thread may call it. `workers` help only if there is no memory."""
        stream = self._new_stream(rate)
        clips = (clip for chunk in chunks for clip in stream.cutter(mono(chunk)))
        if stream.memory or workers == 1:
            return (self._judge(stream, *clip) for clip in clips)
        return map_ahead(lambda clip: self._judge(stream, *clip), clips, workers)

    def _new_stream(self, rate: int, origin_s: float = 0) -> _Stream:
        return _Stream(Cutter(rate, self.manifest.clip_s, self.manifest.hop_s), self._no_memory(), origin_s)

    def _no_memory(self) -> dict[str, NDArray[np.float32]]:
        return {INPUTS[1]: np.zeros(self.manifest.memory, np.float32)} if self.manifest.memory else {}

    def _judge(self, stream: _Stream, number: int, clip: Sound) -> Window:
        manifest, level = self.manifest, level_db(clip)
        start_s = stream.origin_s + number * manifest.hop_s
        times, nothing = (start_s, start_s + manifest.clip_s), np.zeros(len(self.classes), np.float32)
        if level < manifest.mute_db:
            stream.memory = self._no_memory()
            return Window(*times, SILENCE, 1.0, level, nothing)

        feed = {INPUTS[0]: resample(clip, manifest.samples)[None], **stream.memory}
        scores, *memory = self.graph(feed, OUTPUTS[: len(feed)])
        stream.memory = dict(zip(INPUTS[1:], memory, strict=False))
        no_terrain = float(softmax(scores[0], 1)[0])
        if level < manifest.floor_db and no_terrain > 0.5:
            return Window(*times, SILENCE, no_terrain, level, nothing)
        probabilities = softmax(scores[0, 1:], manifest.temperature)
        confidence, label = float(probabilities.max()), self.classes[probabilities.argmax()]
        if no_terrain > 0.5:
            confidence, label = confidence * (1 - no_terrain), UNKNOWN
        elif confidence < self.min_confidence:
            label = UNKNOWN
        return Window(*times, label, confidence, level, probabilities)
