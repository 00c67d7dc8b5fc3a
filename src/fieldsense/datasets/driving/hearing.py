"""When the wheel was surely on one surface."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol


class Answer(Protocol):
    """A terrain model's window."""

    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...
    @property
    def label(self) -> str: ...
    @property
    def confidence(self) -> float: ...


class Span(NamedTuple):
    start_s: float
    end_s: float
    position: int
    """Among the terrain model's classes."""


def sure_spans(
    windows: Iterable[Answer], classes: Sequence[str], min_confidence: float, memory_s: float = 0
) -> Iterator[Span]:
    """From the windows of one unbroken stretch of sound. A model remembers `memory_s` before each window.

    A window that straddles two surfaces may name either with confidence. So of each run of like answers,
    the time that its first or its last window heard is left out.
    """

    def surface(window: Answer) -> str | None:
        return window.label if window.label in classes and window.confidence >= min_confidence else None

    for name, alike in groupby(windows, surface):
        run = list(alike)
        if name and (start := run[0].end_s) < (end := run[-1].start_s - memory_s):
            yield Span(start, end, classes.index(name))
