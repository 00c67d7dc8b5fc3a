"""How a budget of steps or seconds becomes each stage's length and learning rate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean, median
from typing import Literal

Schedule = Literal["trapezoid", "poly"]

_WARM_UP = 30
_HOLD = 0.3
"""The share of a stage before the rate starts to fall."""
_SLACK = 0.035
"""For validation and checkpoints, which the usual step leaves out."""
_LEAST_TIMED, _MOST_TIMED = 3, 96
_BURST = 8
"""Workers deliver up to this many batches at once, so single steps say little."""
_COLD_STEPS = 3
"""The first steps of a stage allocate and choose kernels, and say nothing of its speed."""


def split_steps(steps: int, shares: Sequence[float]) -> list[int]:
    """Whole lengths in proportion to `shares`, which add up to `steps`."""
    ends = [round(steps * end / (sum(shares) or 1)) for end in accumulate(shares, initial=0.0)]
    return [end - start for start, end in pairwise(ends)]


@dataclass
class Pace:
    """Where training stands, and how far it will go.

    Under a time limit, the length is settled while the first stage still holds its full rate, so a run
    with that many steps has the same schedule. It is `refitted` later only if the machine's speed changes.
    `costs` are rough times of a step in each stage, in any one unit.
    """

    shares: list[float]
    costs: list[float]
    lengths: list[int]
    limit_s: float | None = None
    settled: bool = True
    stage: int = 0
    step: int = 0
    elapsed_s: float = 0
    recent_s: list[float] = field(default_factory=list)
    refitted: bool = False

    @classmethod
    def of(cls, shares: list[float], costs: list[float], steps: int, limit_s: float | None) -> "Pace":
        return cls(shares, costs, split_steps(10**9 if limit_s else steps, shares), limit_s, not limit_s)

    @property
    def steps_taken(self) -> int:
        return sum(self.lengths[: self.stage]) + self.step

    @property
    def stage_done(self) -> bool:
        return self.step >= self.lengths[self.stage]

    @property
    def remaining_s(self) -> float | None:
        if not self.recent_s:
            return None
        return self._unit_s * sum(cost * steps for cost, steps in zip(self.costs, self._left, strict=True))

    def rate(self, schedule: Schedule) -> float:
        """What the learning rates are multiplied by in the coming step."""
        left = 1 - self.step / self.lengths[self.stage]
        if schedule == "poly":
            return left**0.9
        return min((self.step + 1) / _WARM_UP, 1, left / (1 - _HOLD))

    def advance(self, seconds: float) -> None:
        """Count a step that took this long."""
        self.step += 1
        self.elapsed_s += seconds
        if self.step > _COLD_STEPS:
            self.recent_s = [*self.recent_s, seconds][-_MOST_TIMED:]
        if self.limit_s:
            self._fit(self.limit_s, seconds)

    def next_stage(self) -> None:
        self.stage, self.step, self.recent_s = self.stage + 1, 0, []

    @property
    def _unit_s(self) -> float:
        bursts = (self.recent_s[start : start + _BURST] for start in range(0, len(self.recent_s), _BURST))
        return median(map(fmean, bursts)) / self.costs[self.stage]

    @property
    def _left(self) -> list[int]:
        return [0] * self.stage + [self.lengths[self.stage] - self.step, *self.lengths[self.stage + 1 :]]

    def _fit(self, limit_s: float, last_s: float) -> None:
        spare_s, needed_s = limit_s - self.elapsed_s, self.remaining_s
        if spare_s < (median(self.recent_s) if self.recent_s else last_s):
            self._scale(0)
        elif needed_s is None or len(self.recent_s) < _LEAST_TIMED:
            return
        elif not self.settled:
            work = self.step * self.costs[0] + spare_s * (1 - _SLACK) / self._unit_s
            mean_cost = sum(s * c for s, c in zip(self.shares, self.costs, strict=True)) / sum(self.shares)
            self.lengths = split_steps(int(work / mean_cost), self.shares)
            self.lengths[0] = max(self.lengths[0], self.step)
            self.settled = self.step >= 0.95 * _HOLD * self.lengths[0]
        elif needed_s > 1.15 * spare_s or 0 < needed_s < min(spare_s / 1.15, spare_s - 0.05 * limit_s):
            self._scale(spare_s * (1 - _SLACK) / needed_s)

    def _scale(self, factor: float) -> None:
        self.refitted |= any(self._left)
        self.lengths = [
            length - left + int(left * factor) for length, left in zip(self.lengths, self._left, strict=True)
        ]
        self.settled = True
