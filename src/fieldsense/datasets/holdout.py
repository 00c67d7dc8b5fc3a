"""Choosing validation frames from a training split."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.streams.stamps import unbroken_runs

MAX_FRAMES = 200
_CLASS_SHARE = 0.2


def set_aside(
    names: Sequence[str], presence: NDArray[np.bool_], fraction: float = 0.08
) -> tuple[list[int], list[int]]:
    """Indices for training and for validation. `presence` is (frames, classes).

    Neighbouring frames are near copies, so they leave in blocks. Blocks that show a class not yet in
    validation go first, and then those farthest from the ones taken. Training keeps every class, and
    four fifths of the frames of each, unless the set is too small for that.
    """
    presence = np.asarray(presence, bool)
    wanted = min(max(round(len(names) * fraction), 1), MAX_FRAMES)
    runs = unbroken_runs(names)
    if 2 * len(runs) > len(
        names
    ):  # the names tell of no sequences, but their order may still be that of time
        runs = [[index for run in runs for index in run]]

    totals = presence.sum(axis=0)
    all_but_one = np.maximum(totals - 1, 0)
    share = np.minimum((totals * max(_CLASS_SHARE, 1.5 * fraction)).astype(int), all_but_one)
    val = _pick(_blocks(runs, round(wanted**0.5)), presence, share, wanted)
    if 2 * len(val) < wanted:
        singles = _blocks(runs, 1)
        val = _pick(singles, presence, share, wanted) or _pick(singles, presence, all_but_one, 1)
    if not val:
        raise InputError(
            f"No frame of the {len(names)} in train can be spared for validation without losing a class. "
            "Label more frames, or add a val split."
        )
    return sorted(set(range(len(names))) - set(val)), sorted(val)


def _blocks(runs: list[list[int]], length: int) -> list[list[int]]:
    return [block.tolist() for run in runs for block in np.array_split(run, -(-len(run) // length))]


def _pick(
    blocks: list[list[int]], presence: NDArray[np.bool_], allowance: NDArray[np.int64], wanted: int
) -> list[int]:
    if not blocks:
        return []
    counts = np.array([presence[block].sum(axis=0) for block in blocks])
    lengths = np.array([len(block) for block in blocks])
    centres = lengths.cumsum() - lengths / 2
    # Each end of the set is as if mirrored, so that blocks do not crowd there.
    distance = 2 * np.minimum(centres, lengths.sum() - centres)
    free, taken = counts.any(axis=1), np.zeros_like(allowance)
    val: list[int] = []
    while True:
        fits = (len(val) + lengths / 2 <= wanted) & (len(val) + lengths <= MAX_FRAMES)
        free &= fits & (taken + counts <= allowance).all(axis=1)
        if not free.any():
            return val
        new_classes = (counts[:, taken == 0] > 0).sum(axis=1)
        best = np.lexsort((distance, new_classes, free))[-1]
        val += blocks[best]
        taken += counts[best]
        free[best] = False
        distance = np.minimum(distance, np.abs(centres - centres[best]))
