"""Temperatures that make a model's confidence the chance of being right."""

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.segmentation import Sample
from fieldsense.metrics.confidence import TEMPERATURES, best_temperature, temperature_losses
from fieldsense.metrics.segmentation import UNKNOWN
from fieldsense.runtime.subsets import subset_key
from fieldsense.scoring.segmentation import Examiner
from fieldsense.sensors.sizes import resize_nearest

_PIXELS_A_FRAME = 1000


def temperatures(examiner: Examiner) -> dict[str, float]:
    """One for each subset of the sensors, since a model that has lost one should be less sure."""

    def losses(sample: Sample) -> NDArray[np.float64]:
        rows = np.zeros((len(examiner.choices), len(TEMPERATURES)))
        for row, used in zip(rows, examiner.choices, strict=True):
            result = examiner.run(sample.readings, used)
            if result.logits and not result.faults:
                labels = resize_nearest(sample.labels, result.logits.size).ravel()
                known = np.flatnonzero(labels != UNKNOWN)
                chosen = known[:: len(known) // _PIXELS_A_FRAME + 1]
                logits = result.logits.enlarged().reshape(-1, labels.size)
                row += temperature_losses(logits[:, chosen], labels[chosen])
        return rows

    totals = np.sum(list(examiner.each(losses, "Calibrating")), axis=0)
    keys = (subset_key(examiner.model.subset(used)) for used in examiner.choices)
    return dict(zip(keys, map(best_temperature, totals), strict=True))
