"""A segmentation network with what comes before and after it, as it is exported."""

from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, crop, enlarge
from fieldsense.runtime.subsets import subsets

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def normalise(levels: Tensor) -> Tensor:
    """Encoded (N, H, W, 1 or 3) levels as ImageNet's (N, 3, H, W)."""
    mean, std = (torch.tensor(values, device=levels.device).view(1, 3, 1, 1) for values in (_MEAN, _STD))
    return (levels.permute(0, 3, 1, 2).float() - mean) / std


class EverySubset(nn.Module):
    """Encoded frames in; labels and logits out for every subset of the sensors, sharing their streams."""

    def __init__(self, network: SegmentationNetwork[Any]) -> None:
        super().__init__()
        self.network = network

    def forward(self, *frames: Tensor) -> tuple[Tensor, ...]:
        xs = [normalise(frame) for frame in frames]
        features = self.network.sense_all(xs)
        outputs: list[Tensor] = []
        for subset in subsets(len(frames)):
            logits = self.network.decode([one if i in subset else None for i, one in enumerate(features)])
            like, stride = xs[subset[0]], self.network.stride
            labels = crop(enlarge(logits, stride), like).argmax(1).to(torch.uint8)
            outputs += labels, crop(logits, like, stride)
        return tuple(outputs)
