"""CMoDE, the convoluted mixture of deep experts: each class trusts each sensor as far as a gate says."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.experts import Expert, ExpertFusion, Opinion, passing

GATE_CHANNELS = 20


class ClassGates(nn.Module):
    """An adaptive gating network for each class, all computed at once.

    Maps the (N, channels[i], h, w) features of the sensors that are present, by position, to weights of
    (N, present, classes), which add up to 1 over the sensors. Every parameter's first axis is the class.
    """

    def __init__(
        self, channels: Sequence[int], classes: int, width: int, grid: Sequence[int] | None, dropout: float
    ) -> None:
        super().__init__()
        self.grid, self.dropout = grid and (grid[1], grid[0]), nn.Dropout2d(dropout)
        cells = GATE_CHANNELS * math.prod(grid or ())
        # The 3x3 kernel over the concatenation, in a slice for each sensor, so that an absent one is free.
        self.kernels = nn.ParameterList(
            torch.randn(classes, GATE_CHANNELS, 9 * c) * (2 / 9 / sum(channels)) ** 0.5 for c in channels
        )
        self.ip1 = nn.Parameter(torch.randn(classes, cells, width) * (2 / cells) ** 0.5)
        self.ip2 = nn.Parameter(torch.zeros(classes, width, len(channels)))  # equal trust at the start
        self.biases = nn.ParameterList(
            torch.zeros(classes, 1, n) for n in (GATE_CHANNELS, width, len(channels))
        )
        self._classes, self._channels = classes, list(channels)

    def forward(self, contexts: Mapping[int, Tensor]) -> Tensor:
        first, *others = (
            F.conv2d(x, self.kernels[i].view(-1, self._channels[i], 3, 3), padding=1)
            for i, x in contexts.items()
        )
        # Experts of different architectures end at different strides.
        x = sum((F.interpolate(other, first.shape[2:], mode="bilinear") for other in others), first)
        x = self.dropout(F.relu(x + self.biases[0].view(1, -1, 1, 1)))
        x = F.interpolate(x, self.grid, mode="bilinear") if self.grid else x.mean((2, 3))
        x = x.reshape(x.shape[0], self._classes, -1).transpose(0, 1)
        scores = F.relu(x @ self.ip1 + self.biases[1]) @ self.ip2 + self.biases[2]
        return scores[..., list(contexts)].softmax(-1).permute(1, 2, 0)


class CMoDE(ExpertFusion):
    """Weighs each class of each expert's logits by what the experts see in this frame, then convolves.

    Args:
        gate_width: The outputs of each gate's first inner-product layer.
        gate_grid: The (width, height) to which a gate's features are resized before that layer. By
            default they are averaged over the frame. Either way the input may have any size.
        gate_dropout: The chance of dropping a whole channel of those features.
    """

    def __init__(
        self,
        experts: Sequence[SegmentationNetwork[Any]],
        classes: int,
        *,
        gate_width: int = 128,
        gate_grid: Sequence[int] | None = None,
        gate_dropout: float = 0.5,
    ) -> None:
        super().__init__(experts, classes)
        if gate_width < 1 or (gate_grid is not None and (len(gate_grid) != 2 or min(gate_grid) < 1)):
            raise ValueError("gate_width is 1 or more, and gate_grid is [width, height]")
        self.options = {"gate_width": gate_width, "gate_grid": gate_grid and list(gate_grid)}
        channels = [stream.channels for stream in self.streams if isinstance(stream, Expert)]
        self.gates = ClassGates(channels, classes, gate_width, gate_grid, gate_dropout)
        self.fuse = passing(classes, 3)

    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        trust = self.gates({i: opinion.context for i, opinion in opinions.items()})
        first, *others = (trust[:, i, :, None, None] * one.logits for i, one in enumerate(opinions.values()))
        return self.fuse(sum(others, first))
