"""Late fusion: each expert's logits are adapted, and then added."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.experts import ExpertFusion, Opinion, mean, passing


class Late(ExpertFusion):
    """A 1x1 convolution at the end of each expert, and the mean of those that are present."""

    def __init__(self, experts: Sequence[SegmentationNetwork[Any]], classes: int) -> None:
        super().__init__(experts, classes)
        self.adapt = nn.ModuleList(passing(classes, 1) for _ in experts)

    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        return mean([self.adapt[i](opinion.logits) for i, opinion in opinions.items()])
