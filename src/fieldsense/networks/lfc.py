"""Late-fused convolution: the experts' logits are added, and then convolved."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.experts import ExpertFusion, Opinion, mean, passing


class LateFusedConvolution(ExpertFusion):
    """A 3x3 convolution over the mean of the experts that are present."""

    def __init__(self, experts: Sequence[SegmentationNetwork[Any]], classes: int) -> None:
        super().__init__(experts, classes)
        self.fuse = passing(classes, 3)

    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        return self.fuse(mean([opinion.logits for opinion in opinions.values()]))
