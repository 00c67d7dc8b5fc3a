"""Segmentation scores. Counts are summed over a whole split before anything is divided."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

UNKNOWN = 255
_BINS = 15


def confusion(labels: NDArray[np.integer], predicted: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Pixel counts, (C, C + 1): a row for each true class, a column for each prediction and for unknown.

    Pixels labelled 255 are ignored. Pixels predicted as 255 are misses, counted in the last column.
    """
    if labels.shape != predicted.shape:
        raise ValueError(f"The labels have shape {labels.shape}, but the prediction {predicted.shape}.")
    labels, predicted = labels.ravel(), predicted.ravel()
    # Label maps are long runs of one value, so counting runs is several times faster than counting pixels.
    changes = np.ones(labels.size, bool)
    changes[1:] = (labels[1:] != labels[:-1]) | (predicted[1:] != predicted[:-1])
    starts = np.flatnonzero(changes)
    lengths = np.diff(starts, append=labels.size)
    rows, columns = _indices(labels[starts], classes), _indices(predicted[starts], classes)
    side = classes + 1
    counts = np.bincount(rows * side + columns, lengths, side * side)
    return counts.reshape(side, side)[:classes].astype(np.int64)


def _indices(values: NDArray[np.integer], classes: int) -> NDArray[np.intp]:
    indices = values.astype(np.intp)
    stray = indices[((indices < 0) | (indices >= classes)) & (indices != UNKNOWN)]
    if stray.size:
        raise ValueError(f"The value {stray[0]} is neither one of {classes} classes nor {UNKNOWN}.")
    return np.minimum(indices, classes)


class Scores:
    """What a summed `confusion` matrix says, as fractions from 0 to 1.

    `iou`, `precision`, `recall`, `fpr` and `fnr` hold a value for each class. A class that does not occur in
    the labels is listed in `absent`, has NaN there and is left out of the means. A class that occurs but is
    never predicted has a precision of 0. `mean_precision` is what the AdapNet++ papers call AP, and
    `global_iou` pools the pixels of all classes before dividing.
    """

    def __init__(self, matrix: NDArray[np.integer]) -> None:
        if matrix.ndim != 2 or matrix.shape[1] != matrix.shape[0] + 1:
            raise ValueError(f"A confusion matrix has shape (C, C + 1), not {matrix.shape}.")
        self.matrix = matrix.astype(np.int64)
        self.pixels: NDArray[np.int64] = self.matrix.sum(axis=1)
        self.absent: tuple[int, ...] = tuple(np.flatnonzero(self.pixels == 0).tolist())

        total = self.pixels.sum()
        hits = self.matrix.diagonal()
        false_alarms = self.matrix.sum(axis=0)[:-1] - hits
        union = self.pixels + false_alarms
        self.iou, self.miou = self._ratio(hits, union)
        self.precision, self.mean_precision = self._ratio(hits, hits + false_alarms)
        self.recall, self.mean_recall = self._ratio(hits, self.pixels)
        self.fpr, self.mean_fpr = self._ratio(false_alarms, total - self.pixels)
        self.fnr, self.mean_fnr = self._ratio(self.pixels - hits, self.pixels)
        self.global_iou = float(hits.sum() / union.sum()) if total else np.nan
        self.accuracy = float(hits.sum() / total) if total else np.nan

    def __repr__(self) -> str:
        return f"Scores(miou={self.miou:.4f}, accuracy={self.accuracy:.4f}, absent={self.absent})"

    def _ratio(self, part: NDArray[np.int64], whole: NDArray[np.int64]) -> tuple[NDArray[np.float64], float]:
        present = self.pixels > 0
        ratios = np.where(present, part / np.maximum(whole, 1), np.nan)
        return ratios, float(ratios[present].mean()) if present.any() else np.nan


@dataclass(frozen=True, eq=False)
class Calibration:
    """Confidence less correctness, summed in equal bins. Add those of many frames, then take `float`."""

    gaps: NDArray[np.float64] = field(default_factory=lambda: np.zeros(_BINS))
    pixels: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.gaps + other.gaps, self.pixels + other.pixels)

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __float__(self) -> float:
        return float(np.abs(self.gaps).sum() / self.pixels) if self.pixels else np.nan


def calibration_error(confidence: NDArray[np.floating], correct: NDArray[np.bool_]) -> Calibration:
    """The expected calibration error of labelled pixels: `float(sum(calibration_error(...) for ...))`."""
    if confidence.shape != correct.shape:
        raise ValueError(f"The confidence has shape {confidence.shape}, but `correct` {correct.shape}.")
    bins = np.clip((confidence * _BINS).astype(np.intp), 0, _BINS - 1)
    gaps = np.bincount(bins.ravel(), (confidence - correct).ravel(), _BINS)
    return Calibration(gaps.astype(np.float64), confidence.size)
