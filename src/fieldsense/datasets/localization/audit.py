"""What `check` found in a localisation data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from fieldsense.streams.sequences import Shot


@dataclass(frozen=True)
class SplitAudit:
    """From `frames` to `labels` it counts frames."""

    sequences: int
    gaps: int
    frames: int
    poses: int
    depth: int
    labels: int
    path_m: float

    @classmethod
    def of(cls, runs: Sequence[Sequence[Shot]]) -> Self:
        shots = [shot for run in runs for shot in run]
        places = [
            [s.world_from_camera[:3, 3] for s in run if s.world_from_camera is not None] for run in runs
        ]
        sequences = len({shot.sequence for shot in shots})
        return cls(
            sequences=sequences,
            gaps=len(runs) - sequences,
            frames=len(shots),
            poses=sum(map(len, places)),
            depth=sum("depth" in shot.paths for shot in shots),
            labels=sum("labels" in shot.paths for shot in shots),
            path_m=float(sum(np.linalg.norm(b - a) for own in places for a, b in pairwise(own))),
        )


@dataclass(frozen=True)
class LocalizationAudit:
    """The reprojection errors are the first split's: between neighbouring frames, and between two visits."""

    name: str
    synthetic: bool
    splits: dict[str, SplitAudit]
    neighbours_px: float | None
    revisits_px: float | None
    errors: list[str]
    warnings: list[str]
    sheet: Path | None = None
