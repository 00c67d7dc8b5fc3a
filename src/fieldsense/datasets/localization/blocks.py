"""Choosing blocks of neighbouring frames, to validate or test on places that the other frames have seen."""

import math
from collections.abc import Sequence

from fieldsense.datasets.probing import spread
from fieldsense.streams.sequences import Shot

_BLOCKS, _LONGEST = 5, 50


def inner_blocks(runs: Sequence[Sequence[Shot]], share: float) -> set[Shot]:
    """About `share` of the shots, evenly spread. Blocks touch no run's end, if the runs are long enough."""
    shots = [shot for run in runs for shot in run]
    wanted = max(round(share * len(shots)), 1)
    usual = min(max(math.ceil(wanted / _BLOCKS), 2 if wanted > 3 else 1), _LONGEST)
    for length in range(usual, 0, -1):
        starts = [(run, start) for run in runs for start in range(1, len(run) - length)]
        if 4 * len(starts) >= len(shots):  # or else a few long runs would stand for all
            blocks = spread(starts, round(wanted / length))
            return {shot for run, start in blocks for shot in run[start : start + length]}
    return set(spread(shots, wanted))
