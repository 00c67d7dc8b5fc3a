"""Time, as file names tell it."""

import math
import re
from collections import deque
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby, pairwise
from statistics import median_low

from fieldsense.errors import InputError

# Decimal, since a float cannot hold a time in nanoseconds.
_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
GAP = 3
"""A step of more than this many times the usual one is a gap."""
_FIRST_STEP_S = 1.5
"""The longest that is no gap, while the usual step is not known."""


class Gaps:
    """Tells them in a live stream, whose usual step it learns."""

    def __init__(self) -> None:
        self._stamp: float | None = None
        self._intervals: deque[float] = deque(maxlen=9)

    def before(self, stamp: float | None) -> bool:
        """Whether there is one before the next frame, which has this stamp."""
        last, self._stamp = self._stamp, stamp
        if stamp is None or last is None:
            return False
        longest = GAP * median_low(self._intervals) if self._intervals else _FIRST_STEP_S
        self._intervals.extend([stamp - last] * (stamp > last))
        return not 0 <= stamp - last <= longest


def check_stamp(stamp: float | None) -> None:
    if stamp is not None and not math.isfinite(stamp):
        raise InputError(f"stamp is a time in seconds, not {stamp}.")


def stamp(name: str) -> Decimal | None:
    """The last number in a frame's name: seconds, or a count."""
    numbers = _NUMBER.findall(name)
    return Decimal(numbers[-1]) if numbers else None


def order(name: str) -> tuple[list[str | Decimal], Decimal, str]:
    """The sort key for frames: by what precedes the stamp, which names a sequence, and then by the stamp."""
    parts = _NUMBER.split(name)
    prefix = [Decimal(part) if i % 2 else part for i, part in enumerate(parts[:-2] or parts)]
    return prefix, stamp(name) or Decimal(0), name


def unbroken_runs(names: Sequence[str]) -> list[list[int]]:
    """Indices of the frames in order, cut wherever the sequence changes or its stamps have a gap."""
    keys = [order(name) for name in names]
    runs: list[list[int]] = []
    for _, group in groupby(sorted(range(len(keys)), key=keys.__getitem__), key=lambda i: keys[i][0]):
        indices = list(group)
        steps = [keys[b][1] - keys[a][1] for a, b in pairwise(indices)]
        forward = sorted(filter(None, steps)) or [Decimal(0)]
        usual = forward[(len(forward) - 1) // 2]
        runs.append(indices[:1])
        for index, step in zip(indices[1:], steps, strict=True):
            if step > GAP * usual:
                runs.append([])
            runs[-1].append(index)
    return runs
