"""A labelled frame on disk, the same frame in memory, and the frames that were left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.sensors.spec import Reading


@dataclass(frozen=True)
class Frame:
    name: str
    split: str
    paths: dict[str, Path]
    label_path: Path


@dataclass(frozen=True)
class Sample:
    """Readings and labels, each at its stored size. `size` is the (width, height) that `align` gives."""

    name: str
    readings: dict[str, Reading]
    labels: NDArray[np.uint8]
    size: tuple[int, int]


@dataclass(frozen=True)
class Skipped:
    """Frames with no mask, and masks with the sensors that they lack."""

    split: str
    unlabelled: tuple[str, ...]
    unpaired: dict[str, tuple[str, ...]]

    @property
    def notes(self) -> list[str]:
        """A sentence for each cause."""
        causes = {"label": list(self.unlabelled)}
        for name, sensors in self.unpaired.items():
            causes.setdefault(" or ".join(sensors), []).append(name)
        return [
            f"{self.split}: skipped {counted(len(names), 'frame')} with no {kind} file ({some(names)})."
            for kind, names in causes.items()
            if names
        ]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], shown: int = 3) -> str:
    listed = list(names)
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown} more" if len(listed) > shown else "")
