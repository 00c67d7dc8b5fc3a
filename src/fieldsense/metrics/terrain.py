"""Everything that `evaluate` found out about a terrain model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fieldsense.metrics.evaluation import plain_number
from fieldsense.metrics.segmentation import Scores

SNRS_DB = 30, 20, 10, 0, -10


@dataclass(frozen=True, kw_only=True)
class TerrainEvaluation:
    """A model's scores on one split. All of them are fractions from 0 to 1."""

    model: str
    dataset: str
    split: str
    engine: str
    synthetic: bool
    classes: Sequence[str]
    colors: Sequence[Sequence[int]] = field(repr=False)
    windows: Scores
    """Of the windows that lie within one label and are no pause. Silence and unknown are misses."""
    recordings: Scores
    """Of the votes over each recording, or over each label of a track."""
    pauses: int
    silent_pauses: int
    """How many of the `pauses` were reported as silence."""
    sample_windows: int = 0
    """`conditions` and `noise` are accuracies on a sample of this many windows."""
    conditions: dict[str, float] = field(default_factory=dict)
    noise: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """For each category, at each of `SNRS_DB`."""
    noise_source: str = ""

    @property
    def accuracy(self) -> float:
        return self.windows.accuracy

    @property
    def recording_accuracy(self) -> float:
        return self.recordings.accuracy

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. An undefined score is None."""
        windows = self.windows
        copied = (
            "model",
            "dataset",
            "split",
            "engine",
            "synthetic",
            "pauses",
            "silent_pauses",
            "sample_windows",
        )
        return {
            **{name: getattr(self, name) for name in copied},
            "accuracy": plain_number(self.accuracy),
            "recording_accuracy": plain_number(self.recording_accuracy),
            "windows": int(windows.matrix.sum()),
            "recordings": int(self.recordings.matrix.sum()),
            "classes": {
                name: {
                    "precision": plain_number(windows.precision[index]),
                    "recall": plain_number(windows.recall[index]),
                    "windows": int(windows.matrix[index].sum()),
                }
                for index, name in enumerate(self.classes)
            },
            "conditions": {name: plain_number(accuracy) for name, accuracy in self.conditions.items()},
            "noise_source": self.noise_source,
            "noise": [
                {"category": name, "snr_db": snr_db, "accuracy": plain_number(accuracy)}
                for name, row in self.noise.items()
                for snr_db, accuracy in zip(SNRS_DB, row, strict=True)
            ],
            "confusion": windows.matrix.tolist(),
            "recording_confusion": self.recordings.matrix.tolist(),
        }


@dataclass(frozen=True)
class Baseline:
    """A classical method's accuracy per clip, and by the majority of each recording's clips."""

    features: str
    classifier: str
    accuracy: float
    recording_accuracy: float


@dataclass(frozen=True)
class Baselines:
    """`clip_s` is None if features were taken over whole recordings."""

    dataset: str
    split: str
    synthetic: bool
    clip_s: float | None
    results: list[Baseline]
