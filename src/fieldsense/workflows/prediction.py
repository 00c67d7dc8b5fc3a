"""What `predict` gives for frames."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fieldsense.errors import InputError
from fieldsense.streams.parallel import Item


@dataclass
class Prediction:
    """What `predict` did."""

    engine: str
    frames: int = 0
    seconds: float = 0
    failed: list[str] = field(default_factory=list)
    """A sentence for each frame that has no result."""
    faults: Counter[tuple[str, str]] = field(default_factory=Counter)
    """On how many frames each (sensor, reason) was left out."""


def until_broken(frames: Iterable[Item], done: Prediction) -> Iterator[Item]:
    """A video that breaks off still has its first frames done."""
    try:
        yield from frames
    except InputError as error:
        done.failed.append(str(error))
