"""What `check` found in a motion data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldsense.streams.sequences import Shot


@dataclass(frozen=True)
class SplitAudit:
    """From `labelled` to `poses` it counts frames. `moving` is a share of the labelled pixels."""

    sequences: int
    gaps: int
    labelled: int
    paired: int
    depth: int
    poses: int
    moving: float

    @classmethod
    def of(cls, runs: Sequence[Sequence[Shot]], pixels: NDArray[np.int64]) -> Self:
        shots = [shot for run in runs for shot in run if "motion" in shot.paths]
        sequences = len({shot.sequence for shot in shots})
        return cls(
            sequences=sequences,
            gaps=max(sum("residual" not in run[0].paths for run in runs) - sequences, 0),
            labelled=len(shots),
            paired=sum(shot.follows or "residual" in shot.paths for shot in shots),
            depth=sum(bool({"depth", "right"} & {*shot.paths}) for shot in shots),
            poses=sum(shot.world_from_camera is not None for shot in shots),
            moving=float(pixels[1] / max(pixels.sum(), 1)),
        )


@dataclass(frozen=True)
class MotionAudit:
    """`errors` stop training or evaluation. `warnings` do not, but may spoil the result."""

    name: str
    synthetic: bool
    classes: tuple[str, ...]
    splits: dict[str, SplitAudit]
    errors: list[str]
    warnings: list[str]
    sheet: Path | None = None
