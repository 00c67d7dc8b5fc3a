"""A segmentation network with what comes before and after it, as it is exported."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, crop
from fieldsense.runtime.subsets import subsets

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def normalise(levels: Tensor) -> Tensor:
    """Encoded (N, H, W, 1 or 3) levels as ImageNet's (N, 3, H, W)."""
    batch, height, width, _ = levels.shape
    mean, std = (torch.tensor(values, device=levels.device).repeat(width) for values in (_MEAN, _STD))
    # Whole rows vectorise where three channels do not. The permute comes last, where it cancels
    # against the engine's own move to channels-last.
    rows = (levels.expand(-1, -1, -1, 3).flatten(2).float() - mean) / std
    return rows.view(batch, height, width, 3).permute(0, 3, 1, 2)


def enlarged_argmax(logits: Tensor, stride: int) -> Tensor:
    """The uint8 argmax of (1, C, h, w) logits enlarged bilinearly by `stride`, which is 1 or even.

    Engines resize many channels slowly. Here one matrix product makes the pixels between each four
    neighbours, and only the labels are then put in their places: a third of the time.
    """
    if stride == 1:
        # Flat, so that engines put the classes outermost. Across a short innermost axis it is far slower.
        return logits[0].flatten(1).argmax(0).to(torch.uint8).view(1, *logits.shape[2:])
    padded = F.pad(logits, (1, 1, 1, 1), mode="replicate")[0]
    halves = slice(None, -1), slice(1, None)
    corners = torch.stack([padded[:, rows, columns] for rows in halves for columns in halves], dim=1)
    shares = [(1 - (i + 0.5) / stride, (i + 0.5) / stride) for i in range(stride)]
    weights = torch.tensor([[a * b for a in down for b in across] for down in shares for across in shares])
    labels = (weights @ corners.flatten(2)).argmax(0).to(torch.uint8)
    height, width = corners.shape[2:]
    labels = labels.view(stride, stride, height, width).permute(2, 0, 3, 1).reshape(1, height * stride, -1)
    return labels[:, stride // 2 :, stride // 2 :]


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
            logits = crop(logits, like, stride)
            outputs += enlarged_argmax(logits, stride)[:, : like.shape[2], : like.shape[3]], logits
        return tuple(outputs)
