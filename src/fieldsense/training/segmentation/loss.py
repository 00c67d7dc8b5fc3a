"""Cross-entropy and Dice, each output against the labels averaged down to its own resolution."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fieldsense.networks.base import Supervised, enlarge
from fieldsense.training.segmentation.config import Loss


class SegmentationLoss:
    def __init__(
        self, pixels: NDArray[np.int64], settings: Loss, weights: NDArray[np.float64] | None = None
    ) -> None:
        """`pixels` counts each class in the training labels. `weights` replace those of the settings."""
        frequency = pixels / pixels.sum()
        if weights is None:
            weights = 1 / np.log(1.1 + frequency) if settings.balance else np.ones(len(pixels))
        self._weights, self._settings = torch.tensor(weights, dtype=torch.float32), settings

    def __call__(self, outputs: Sequence[Supervised], labels: Tensor) -> Tensor:
        """`labels` is (N, H, W), in multiples of every stride, with 255 where nothing is known."""
        if self._settings.full_size:
            outputs = [one._replace(logits=enlarge(one.logits, one.stride), stride=1) for one in outputs]
        self._weights = self._weights.to(labels.device)
        finest = min(output.stride for output in outputs)
        targets = {finest: class_shares(labels, len(self._weights), finest)}
        total = torch.zeros((), device=labels.device)
        with torch.autocast(labels.device.type, enabled=False):
            teacher = None
            for logits, stride, weight, student in outputs:
                if stride not in targets:
                    targets[stride] = F.avg_pool2d(targets[finest], stride // finest)
                # Classes outermost: reductions over a short innermost axis do not vectorise.
                log_chances = logits.float().contiguous().log_softmax(1)
                total = total + weight * self._against(targets[stride], log_chances)
                if teacher is None:
                    teacher = log_chances.detach()
                elif student and self._settings.distil:
                    divergence = F.kl_div(log_chances, teacher, reduction="sum", log_target=True)
                    total = total + weight * self._settings.distil * divergence / teacher[:, 0].numel()
        return total

    def _against(self, target: Tensor, log_chances: Tensor) -> Tensor:
        areas = target.sum((0, 2, 3))
        surprise = -(log_chances * target).sum((0, 2, 3))
        loss = surprise @ self._weights / (areas @ self._weights).clamp(min=1e-6)
        if not self._settings.dice:
            return loss
        chances, present = log_chances.exp(), areas > 0
        overlap = (chances * target).sum((0, 2, 3))
        claimed = (chances * target.sum(1, keepdim=True)).sum((0, 2, 3))
        misses = (1 - 2 * overlap / (claimed + areas + 1)) * present
        return loss + self._settings.dice * misses.sum() / present.sum().clamp(min=1)


def class_shares(labels: Tensor, classes: int, stride: int) -> Tensor:
    """(N, classes, H / stride, W / stride): how much of each cell each class covers."""
    cells = F.pixel_unshuffle(labels.clamp(max=classes)[:, None], stride).long()
    shares = torch.zeros(len(labels), classes + 1, *cells.shape[2:], device=labels.device)
    area = torch.tensor(1 / stride**2, device=labels.device)
    return shares.scatter_add_(1, cells, area.expand(cells.shape))[:, :classes].contiguous()
