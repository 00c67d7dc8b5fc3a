"""Labelled frames with their cues, at the working size."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fieldsense.datasets.motion.layout import Mask, MotionData
from fieldsense.engines.variants import cores
from fieldsense.formats.masks import UNKNOWN
from fieldsense.reports.progress import tracked
from fieldsense.runtime.observer import Observer, Seen
from fieldsense.sensors.motion.cues import Cues
from fieldsense.sensors.motion.flow import Rgb
from fieldsense.sensors.motion.pairing import Observation
from fieldsense.sensors.sizes import resize_nearest, size_of
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

_BLOCK, _RUN_UP = 16, 3
"""So many frames are worked out together, after so many that only fill the cues' memory."""
_STILL_EVERY = 3


@dataclass(frozen=True)
class Pair:
    previous: Rgb
    cues: Cues


@dataclass(frozen=True)
class Example:
    """`blind` is `known` without depth and poses. `still` is the same frame under a simulated pan."""

    rgb: Rgb
    motion: Mask
    labels: Mask
    known: Pair
    blind: Pair
    still: Pair | None

    @property
    def size(self) -> int:
        cues = {id(pair): pair.cues.nbytes for pair in (self.known, self.blind, self.still) if pair}
        return 2 * self.rgb.nbytes + 2 * self.motion.nbytes + sum(cues.values())


class Examples:
    """Those of `wanted` that have a previous frame or a flow picture. Up to `room` bytes stay in memory."""

    def __init__(
        self,
        data: MotionData,
        runs: Sequence[Sequence[Shot]],
        wanted: Collection[Shot],
        observer: Observer,
        room: float,
    ) -> None:
        self._data, self._observer = data, observer
        self._places = [
            (run, index)
            for run in runs
            for index, shot in enumerate(run)
            if shot in wanted and (index or "residual" in shot.paths)
        ]
        self.shots = [run[index] for run, index in self._places]
        self._cache: list[Example] = []
        blocks = [range(at, min(at + _BLOCK, len(self))) for at in range(0, len(self), _BLOCK)]
        made = map_ahead(lambda block: list(self._made(block)), blocks, cores())
        for example in tracked((one for block in made for one in block), len(self), "Computing flow"):
            if (room := room - example.size) < 0:
                break
            self._cache.append(example)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Example:
        return self._cache[index] if index < len(self._cache) else next(self._made([index]))

    @property
    def stills(self) -> range:
        return range(0, len(self), _STILL_EVERY)

    def _made(self, numbers: Sequence[int]) -> Iterator[Example]:
        pairer, last = self._observer.pairer, None
        previous: Seen | None = None
        before: Observation | None
        earlier: list[Cues | None] = [None, None]
        for number in numbers:
            run, index = self._places[number]
            if not (last and last[0] is run and index - last[1] <= _RUN_UP):
                last, previous, earlier = (run, max(index - _RUN_UP, 0) - 1), None, [None, None]
            for seen in map(self._observer.read, run[last[1] + 1 : index + 1]):
                before = previous.observation if previous and seen.continues(previous) else None
                now = pairer.with_flow(seen.observation, before)
                views = [now, now.only(depth=False, pose=False)]
                views = views[: 1 + (now.depth_m is not None or now.world_from_camera is not None)]
                found = [pairer(view, before, cues) for view, cues in zip(views, earlier, strict=False)]
                previous, earlier = seen, [cues if ego else None for cues, ego in (found[0], found[-1])]
            last = run, index
            pairs = [Pair((before or now).rgb, cues.astype(np.float16)) for cues, _ in found]
            example = self._example(number, now, pairs[0], pairs[-1])
            yield example if found[0][1] else replace(example, motion=np.full_like(example.motion, UNKNOWN))

    def _example(self, number: int, now: Observation, known: Pair, blind: Pair) -> Example:
        (motion, labels), size, still = self._data.masks(self.shots[number]), size_of(now.rgb), None
        if number in self.stills:
            rng = np.random.default_rng(number)
            frames = self._observer.pairer.panned(now.only(depth=rng.random() < 0.5, pose=False), rng)
            still = Pair(frames[1].rgb, self._observer.pairer(*frames)[0].astype(np.float16))
        labels = np.full_like(motion, UNKNOWN) if labels is None else labels
        return Example(
            now.rgb, resize_nearest(motion, size), resize_nearest(labels, size), known, blind, still
        )
