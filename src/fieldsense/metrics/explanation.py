"""Everything that `explain` found out about a segmentation model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.segmentation import UNKNOWN, Scores

Map = NDArray[np.float32]


class Change(IntEnum):
    """How a model does on a pixel, against another model."""

    BOTH_RIGHT = 0
    IMPROVED = 1
    WORSENED = 2
    BOTH_WRONG = 3
    NO_LABEL = 4


def changes(
    labels: NDArray[np.uint8], predicted: NDArray[np.uint8], other: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """The improvement and error map: a `Change` for each pixel."""
    result: NDArray[np.uint8] = 2 * (predicted != labels).view(np.uint8) + (other != labels)
    result[labels == UNKNOWN] = Change.NO_LABEL
    return result


@dataclass(frozen=True, kw_only=True, eq=False)
class Attribution:
    """What a network relied on in one frame. Maps are (H, W) at the working size, mostly keyed by sensor.

    What the network does not have is empty or None.
    """

    before: dict[str, Map]
    """Grad-CAM++ of each sensor's deepest features, from 0 to 1."""
    gated: dict[str, Map]
    """The same, once a gate has weighed them."""
    after: Map | None
    """The same, once they are fused."""
    gates: dict[int, dict[str, Map]]
    """At each stride where sensors are fused, how far each one's gate is open: the mean over channels."""
    class_gates: dict[str, NDArray[np.float32]]
    """CMoDE's (C,) weights of each sensor, one for each class."""
    point: tuple[int, int]
    """The (x, y) whose receptive field was measured."""
    receptive_field: dict[str, Map]
    """How far the scores at `point` move when the patch that holds this pixel is hidden."""

    def radius(self, sensor: str, share: float) -> float:
        """The distance from `point`, in pixels, that holds this share of a sensor's receptive field."""
        weights = self.receptive_field[sensor]
        rows, columns = np.indices(weights.shape)
        distances = np.hypot(columns - self.point[0], rows - self.point[1])
        if not weights.any():
            return np.nan
        return float(np.quantile(distances, share, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True, kw_only=True, eq=False)
class ExplainedFrame:
    """`labels`, `predicted` and `other` hold positions in the model's classes, at the labels' size."""

    name: str
    class_name: str
    """The class that Grad-CAM++ explains."""
    pictures: dict[str, NDArray[np.uint8]] = field(repr=False)
    labels: NDArray[np.uint8] = field(repr=False)
    predicted: NDArray[np.uint8] = field(repr=False)
    other: NDArray[np.uint8] | None = field(repr=False)
    """What the model to compare against predicts."""
    faults: dict[str, str]
    """The sensors that were left out as dead, each with the reason."""
    attribution: Attribution | None = field(repr=False)
    """None if no sensor was usable."""

    @property
    def changes(self) -> NDArray[np.uint8] | None:
        return None if self.other is None else changes(self.labels, self.predicted, self.other)


@dataclass(frozen=True)
class Standing:
    """A model's scores on the split, and its mIoU within each distance of a boundary."""

    model: str
    scores: Scores
    trimap: dict[int, float]


@dataclass(frozen=True, kw_only=True, eq=False)
class Explanation:
    """Scores over a whole split, and maps of a few of its frames."""

    dataset: str
    split: str
    scored: int
    """The number of frames behind `own`, `against` and `shares`."""
    synthetic: bool
    classes: Sequence[str]
    colors: Sequence[Sequence[int]] = field(repr=False)
    own: Standing
    against: Standing | None
    shares: dict[Change, float]
    """With a model to compare against, the share of the labelled pixels that had each change."""
    occlusion: bool
    """Whether receptive fields were measured by hiding each patch, or else estimated from gradients."""
    frames: Sequence[ExplainedFrame]
