"""The two fusions that learn nothing: the average and the maximum of the experts' probabilities."""

from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor

from fieldsense.networks.experts import ExpertFusion, Opinion, mean

_LEAST_CHANCE = 1e-6
"""Keeps the logarithm finite, in 16 bits too."""


class Average(ExpertFusion):
    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        return mean([one.logits.softmax(1) for one in opinions.values()]).clamp(min=_LEAST_CHANCE).log()


class Maximum(ExpertFusion):
    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        chances = reduce(torch.maximum, [one.logits.softmax(1) for one in opinions.values()])
        return chances.clamp(min=_LEAST_CHANCE).log()
