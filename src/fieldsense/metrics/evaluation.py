"""Everything that `evaluate` found out about a segmentation model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fieldsense.metrics.segmentation import Scores

SYNTHETIC = "These scores come from generated data. They show that the pipeline works, not how well it does."


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A model's scores on one split. All of them are fractions from 0 to 1."""

    model: str
    dataset: str
    split: str
    frames: int
    engine: str
    synthetic: bool
    classes: Sequence[str]
    colors: Sequence[Sequence[int]] = field(repr=False)
    scores: Scores
    subsets: dict[tuple[str, ...], float] = field(default_factory=dict)
    """The mIoU with only these sensors."""
    degradations: dict[tuple[str, str], tuple[float, ...]] = field(default_factory=dict)
    """For a degradation and the sensor that suffers it, the mIoU at each strength."""
    degradation_frames: int = 0
    """Degradations are scored on a sample of this many frames."""
    degradation_baseline: float | None = None
    """The mIoU of that sample when it is clean."""
    calibration_error: float | None = None
    trimap: dict[int, float] = field(default_factory=dict)
    """The mIoU within this many pixels of a boundary in the labels."""
    dropped: dict[str, int] = field(default_factory=dict)
    """For each sensor, the number of frames on which it was judged dead."""
    augmentation: str = ""
    """The flips and scales used, if any."""

    @property
    def miou(self) -> float:
        return self.scores.miou

    @property
    def absent(self) -> list[str]:
        """The classes that do not occur in the labels, which the means leave out."""
        return [self.classes[index] for index in self.scores.absent]

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. An undefined score is None."""
        scores = self.scores
        means = "miou", "global_iou", "accuracy", "mean_precision", "mean_recall", "mean_fpr", "mean_fnr"
        rates = "iou", "precision", "recall", "fpr", "fnr"
        return {
            "model": self.model,
            "dataset": self.dataset,
            "split": self.split,
            "frames": self.frames,
            "engine": self.engine,
            "synthetic": self.synthetic,
            "augmentation": self.augmentation,
            **{mean: plain_number(getattr(scores, mean)) for mean in means},
            "calibration_error": plain_number(self.calibration_error),
            "classes": {
                name: {rate: plain_number(getattr(scores, rate)[index]) for rate in rates}
                | {"pixels": int(scores.pixels[index])}
                for index, name in enumerate(self.classes)
            },
            "absent": self.absent,
            "trimap": [{"width": width, "miou": plain_number(miou)} for width, miou in self.trimap.items()],
            "subsets": [
                {"sensors": list(used), "miou": plain_number(miou)} for used, miou in self.subsets.items()
            ],
            "degradations": [
                {"degradation": name, "sensor": sensor, "miou": [plain_number(miou) for miou in mious]}
                for (name, sensor), mious in self.degradations.items()
            ],
            "degradation_frames": self.degradation_frames,
            "degradation_baseline": plain_number(self.degradation_baseline),
            "dropped": {sensor: int(frames) for sensor, frames in self.dropped.items()},
            "confusion": scores.matrix.tolist(),
        }


def plain_number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
