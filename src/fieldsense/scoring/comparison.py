"""One model's answers on a split, beside those of another if there is one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.segmentation import Sample
from fieldsense.errors import InputError
from fieldsense.metrics.explanation import Change, Standing, changes
from fieldsense.metrics.segmentation import UNKNOWN, Scores, confusion
from fieldsense.metrics.trimap import trimap_confusion, trimap_curve
from fieldsense.scoring.segmentation import Examiner, Matrix
from fieldsense.sensors.sizes import resize_nearest, size_of


class Tally(NamedTuple):
    """Each model's standing, and for each frame its pixels by class, (N, C), and by `Change`, (N, 4)."""

    standings: list[Standing]
    pixels: Matrix
    changes: Matrix


class Comparison:
    """Works on the frames that both models have the sensors for, in the first model's order of classes."""

    def __init__(self, own: Examiner, other: Examiner | None) -> None:
        self._own, self._other = own, other
        self._twins = {frame.name: frame for frame in (other or own).frames}
        self.frames = [frame for frame in own.frames if frame.name in self._twins]
        if not self.frames:
            raise InputError(
                f"{own.data.root} has no frame with both models' sensors. Choose another --split."
            )

    def answers(self, sample: Sample) -> list[NDArray[np.uint8]]:
        """Each model's labels, at the size of the sample's."""
        answers = [self._own.run(sample.readings).labels]
        if other := self._other:
            positions = np.full(256, UNKNOWN, np.uint8)
            positions[: len(other.model.classes)] = [*map(self._own.model.classes.index, other.model.classes)]
            answers.append(positions[other.run(other.read(self._twins[sample.name]).readings).labels])
        return [resize_nearest(labels, size_of(sample.labels)) for labels in answers]

    def tally(self, models: Sequence[str]) -> Tally:
        """Score the split. `models` are their names."""
        classes = len(self._own.model.classes)

        def count(sample: Sample) -> tuple[list[Matrix], list[Matrix], Matrix]:
            answers, labels = self.answers(sample), sample.labels
            changed = np.bincount(changes(labels, answers[0], answers[-1]).ravel(), minlength=len(Change))
            return (
                [confusion(labels, answer, classes) for answer in answers],
                [trimap_confusion(labels, answer, classes) for answer in answers],
                changed[: Change.NO_LABEL],
            )

        pixels, changed = [], []
        totals = bands = np.zeros((), np.int64)
        for whole, near, counts in self._own.each(count, "Scoring", self.frames):
            totals, bands = totals + np.array(whole), bands + np.array(near)
            pixels.append(whole[0].sum(axis=1))
            changed.append(counts)
        standings = [
            Standing(name, Scores(total), trimap_curve(band))
            for name, total, band in zip(models, totals, bands, strict=True)
        ]
        return Tally(standings, np.array(pixels), np.array(changed))
