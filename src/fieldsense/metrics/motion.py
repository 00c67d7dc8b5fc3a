"""Scores of motion, and everything that `evaluate` found out about a motion model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.evaluation import plain_number
from fieldsense.metrics.segmentation import UNKNOWN, Scores, confusion

RANGES_M = 20, 40, 60
STATES = "static", "moving"

Mask = NDArray[np.uint8]


class Tally:
    """Counts, summed over frames before anything is divided."""

    def __init__(self, classes: int) -> None:
        self.frames, self._classes = 0, classes
        self.sequences: dict[str, NDArray[np.int64]] = {}
        self.ranges = np.zeros((len(RANGES_M), 2, 3), np.int64)
        self.semantic = np.zeros((classes, classes + 1), np.int64)
        self._joint = np.zeros((3, 2 * 256), np.int64)

    def add(
        self,
        sequence: str,
        truth: tuple[Mask, Mask | None],
        said: tuple[Mask, Mask | None],
        depth_m: NDArray[np.float32] | None = None,
    ) -> NDArray[np.int64]:
        """Each pair is motion and any classes, all of one size. Returns the frame's confusion of motion."""
        self.frames += 1
        matrix = confusion(truth[0], said[0], 2)
        self.sequences[sequence] = self.sequences.get(sequence, 0) + matrix
        if depth_m is not None:
            for counts, limit in zip(self.ranges, RANGES_M, strict=True):
                counts += confusion(
                    np.where((depth_m > 0) & (depth_m <= limit), truth[0], UNKNOWN), said[0], 2
                )
        if truth[1] is not None and said[1] is not None:
            self.semantic += confusion(truth[1], said[1], self._classes)
            known = (truth[0] != UNKNOWN) & (truth[1] != UNKNOWN)
            true, guessed = (
                2 * b[known].astype(int) + a[known] for a, b in ((truth[0], truth[1]), (said[0], said[1]))
            )
            self._joint += [
                np.bincount(ids, minlength=2 * 256) for ids in (true, guessed, true[true == guessed])
            ]
        return matrix

    @property
    def motion_scores(self) -> Scores:
        return Scores(sum(self.sequences.values(), np.zeros((2, 3), np.int64)))

    @property
    def semantic_scores(self) -> Scores | None:
        return Scores(self.semantic) if self.semantic.any() else None

    @property
    def class_ious(self) -> NDArray[np.float64]:
        """(classes, 2): of each class, static and moving, where both must be right. NaN if absent."""
        true, guessed, hits = self._joint[:, : 2 * self._classes].reshape(3, -1, 2)
        return np.where(true > 0, hits / np.maximum(true + guessed - hits, 1), np.nan)


@dataclass(frozen=True, kw_only=True)
class MotionEvaluation:
    """A model's scores on one split. All of them are fractions from 0 to 1."""

    model: str
    dataset: str
    split: str
    engine: str
    synthetic: bool
    classes: Sequence[str]
    colors: Sequence[Sequence[int]] = field(repr=False)
    tally: Tally = field(repr=False)
    subsets: dict[str, float] = field(default_factory=dict)
    """The moving IoU when less is known of the camera's motion."""
    false_alarms: dict[str, float] = field(default_factory=dict)
    """The share of pixels that are called moving in a still scene: "repeated" and "panned"."""

    @property
    def moving_iou(self) -> float:
        return float(self.tally.motion_scores.iou[1])

    @property
    def static_iou(self) -> float:
        return float(self.tally.motion_scores.iou[0])

    @property
    def miou(self) -> float | None:
        """Of the classes, if the model and the data have any."""
        return scores.miou if (scores := self.tally.semantic_scores) else None

    @property
    def sequences(self) -> dict[str, float]:
        """The moving IoU of each."""
        return {name: float(Scores(matrix).iou[1]) for name, matrix in self.tally.sequences.items()}

    @property
    def ranges(self) -> dict[int, Scores]:
        """Of the pixels within so many metres, where there is depth."""
        return {
            limit: Scores(matrix)
            for limit, matrix in zip(RANGES_M, self.tally.ranges, strict=True)
            if matrix.any()
        }

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. An undefined score is None."""

        def by_state(ious: NDArray[np.float64]) -> dict[str, float | None]:
            return {f"{state}_iou": plain_number(iou) for state, iou in zip(STATES, ious, strict=True)}

        semantic = self.tally.semantic_scores
        return {
            **{name: getattr(self, name) for name in ("model", "dataset", "split", "engine", "synthetic")},
            "frames": self.tally.frames,
            **by_state(self.tally.motion_scores.iou),
            "miou": plain_number(self.miou),
            "classes": {
                name: {"iou": plain_number(semantic.iou[i]), **by_state(self.tally.class_ious[i])}
                for i, name in enumerate(self.classes)
                if semantic
            },
            "ranges": [{"within_m": limit, **by_state(scores.iou)} for limit, scores in self.ranges.items()],
            **{
                name: {key: plain_number(value) for key, value in getattr(self, name).items()}
                for name in ("sequences", "subsets", "false_alarms")
            },
            "confusion": self.tally.motion_scores.matrix[:, :2].tolist(),
        }
