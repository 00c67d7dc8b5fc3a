"""Scores of poses, and everything that `evaluate` found out about a localisation model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any, Self

import numpy as np

from fieldsense.metrics.evaluation import plain_number
from fieldsense.metrics.trajectories import (
    Floats,
    Poses,
    drift,
    known,
    pose_errors,
    root_mean_square,
    rpe,
    segment_lengths,
)

WITHIN_M, WITHIN_DEG = 0.05, 5


@dataclass(frozen=True, eq=False)
class Track:
    """What is true of one unbroken run, and what a model said. Poses are (N, 4, 4)."""

    sequence: str
    names: list[str]
    truth: Poses = field(repr=False)
    """NaN where it is unknown. Those frames are not scored."""
    estimate: Poses = field(repr=False)
    """NaN where the model was lost."""
    motion: Poses = field(repr=False)
    """The model's `previous_from_current`, or NaN."""
    quality: Floats = field(repr=False)

    @property
    def errors(self) -> Floats:
        """(2, N) metres and degrees: infinite where lost, and NaN where not scored."""
        errors = np.where(known(self.estimate), pose_errors(self.truth, self.estimate), np.inf)
        return np.where(known(self.truth), errors, np.nan)

    def odometry(self) -> Iterator[tuple[Poses, Poses]]:
        """The truth and the chained motion of each stretch that has no lost frame, nor one without motion."""
        found = known(self.estimate)
        found |= not found.any()  # a model of odometry alone gives no pose
        linked = known(self.motion)[1:] & found[1:] & found[:-1]
        for frames in np.split(np.arange(len(found)), np.flatnonzero(~linked) + 1):
            if len(frames) > 1:
                chained = accumulate(self.motion[frames[1:]], np.matmul, initial=np.eye(4))
                yield self.truth[frames], np.array(list(chained))


def scored_errors(tracks: Sequence[Track]) -> Floats:
    """(2, frames) metres and degrees, of the frames whose truth is known."""
    return np.hstack([np.empty((2, 0)), *(track.errors[:, known(track.truth)] for track in tracks)])


@dataclass(frozen=True)
class PoseScores:
    """Of the frames whose truth is known. A score that nothing defines is NaN."""

    frames: int
    lost: int
    median_m: float
    """Lost frames count as infinitely wrong, here and in `median_deg`."""
    median_deg: float
    within: float
    """The share within 5 cm and 5 degrees. Lost frames are misses."""
    worst_m: float
    """Among the frames that were given a pose, as is `ate_m`."""
    ate_m: float
    """With no alignment, since a localiser answers in the map's own frame."""
    rpe_m: float
    """From here on they score the motion between frames, never across a gap or a lost frame."""
    rpe_deg: float
    drift_percent: float
    drift_deg_per_m: float
    drift_lengths_m: tuple[float, ...] = ()

    @classmethod
    def of(cls, tracks: Sequence[Track]) -> Self:
        metres, degrees = scored_errors(tracks)
        found, stretches = np.isfinite(metres), [pair for track in tracks for pair in track.odometry()]
        hits = (metres <= WITHIN_M) & (degrees <= WITHIN_DEG)
        rpe_m, rpe_deg = rpe(stretches)
        drifted = drift(stretches, segment_lengths(track.truth for track in tracks))
        return cls(
            frames=len(metres),
            lost=int((~found).sum()),
            median_m=float(np.median(metres)) if metres.size else math.nan,
            median_deg=float(np.median(degrees)) if metres.size else math.nan,
            within=float(hits.mean()) if metres.size else math.nan,
            worst_m=max(metres[found].tolist(), default=math.nan),
            ate_m=root_mean_square([metres]),
            rpe_m=rpe_m,
            rpe_deg=rpe_deg,
            drift_percent=drifted.percent,
            drift_deg_per_m=drifted.deg_per_m,
            drift_lengths_m=drifted.lengths_m,
        )

    def as_dict(self) -> dict[str, Any]:
        plain = {key: plain_number(v) if isinstance(v, float) else v for key, v in asdict(self).items()}
        return plain | {"drift_lengths_m": list(self.drift_lengths_m)}


@dataclass(frozen=True, kw_only=True)
class LocalizationEvaluation:
    """A model's scores on one split."""

    model: str
    dataset: str
    split: str
    engine: str
    synthetic: bool
    scores: PoseScores
    sequences: dict[str, PoseScores] = field(default_factory=dict)
    retrieval: PoseScores | None = None
    """A baseline: each frame is given the pose of the mapped image that is most like it."""
    degradations: dict[str, PoseScores] = field(default_factory=dict)
    miou: float | None = None
    """Of the classes, if the model and the data have any."""
    ms_per_frame: float = math.nan
    tracks: Sequence[Track] = field(default=(), repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A score that is undefined or infinite is None."""
        return {
            **{name: getattr(self, name) for name in ("model", "dataset", "split", "engine", "synthetic")},
            **self.scores.as_dict(),
            "miou": plain_number(self.miou),
            "ms_per_frame": plain_number(self.ms_per_frame),
            "retrieval": self.retrieval and self.retrieval.as_dict(),
            **{
                name: {key: scores.as_dict() for key, scores in getattr(self, name).items()}
                for name in ("sequences", "degradations")
            },
        }
