"""A stored model's network run on labelled frames, to see what it relies on."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.segmentation import Frame
from fieldsense.metrics.explanation import ExplainedFrame
from fieldsense.scoring.comparison import Comparison
from fieldsense.scoring.segmentation import Examiner
from fieldsense.sensors.sizes import resize_nearest
from fieldsense.training.attribution import attribute
from fieldsense.training.transfer import load_network


class Explainer:
    """Predictions are the engine's, as in `evaluate`. The maps are those of the PyTorch network."""

    def __init__(self, folder: Path, examiner: Examiner, comparison: Comparison, occlusion: bool) -> None:
        self._network = load_network(folder)
        self._examiner, self._comparison, self._occlusion = examiner, comparison, occlusion

    def explain(self, frame: Frame, wanted: int | None, totals: NDArray[np.int64]) -> ExplainedFrame:
        """`totals` counts each class's pixels in the split, to choose a class if none is `wanted`."""
        sample = self._examiner.read(frame)
        result, (predicted, *others) = self._examiner.run(sample.readings), self._comparison.answers(sample)
        wanted = _distinctive(sample.labels, predicted, totals) if wanted is None else wanted
        attribution = None
        if result.logits:
            model, size = self._examiner.model, result.logits.size
            encoded, _ = model.encoded(sample.readings, result.faults, size)
            regions = [resize_nearest(labels, size) == wanted for labels in (predicted, sample.labels)]
            region = next((region for region in regions if region.any()), np.ones_like(regions[0]))
            inputs = {name: encoded.get(i) for i, name in enumerate(model.inputs)}
            attribution = attribute(self._network, inputs, wanted, region, self._occlusion)
        return ExplainedFrame(
            name=sample.name,
            class_name=self._examiner.model.classes[wanted],
            pictures=self._examiner.pictures(sample),
            labels=sample.labels,
            predicted=predicted,
            other=others[0] if others else None,
            faults=dict(result.faults),
            attribution=attribution,
        )


def _distinctive(labels: NDArray[np.uint8], predicted: NDArray[np.uint8], totals: NDArray[np.int64]) -> int:
    """The class of whose pixels in the split this frame has the largest share rightly found."""
    found = np.bincount(labels[labels == predicted], minlength=256)[: len(totals)]
    return int((found / np.maximum(totals, 1)).argmax())
