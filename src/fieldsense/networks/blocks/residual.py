"""The bottleneck residual unit, after or before its activations, with one atrous rate or several."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.blocks.multiscale import MultiscaleConv


class ResidualUnit(nn.Module):
    """(N, inputs, H, W) to (N, outputs, H / stride, W / stride). Activated, unless by `preactivation`."""

    def __init__(
        self,
        inputs: int,
        inner: int,
        outputs: int,
        stride: int = 1,
        rates: Sequence[int] = (1,),
        preactivation: bool = False,
        dropout: float = 0,
    ) -> None:
        super().__init__()

        def closing(channels: int, stride: int) -> nn.Module:
            if preactivation:
                return nn.Conv2d(channels, outputs, 1, stride, bias=False)
            return ConvBN(channels, outputs, stride=stride, relu=False)

        self.before = activation(inputs) if preactivation else None
        middle = MultiscaleConv(inner, inner, rates)
        self.branch = nn.Sequential(
            ConvBN(inputs, inner, stride=stride), middle, closing(inner, 1), nn.Dropout(dropout)
        )
        self.shortcut = closing(inputs, stride) if (inputs, stride) != (outputs, 1) else None

    def forward(self, x: Tensor) -> Tensor:
        active = x if self.before is None else self.before(x)
        total = self.branch(active) + (x if self.shortcut is None else self.shortcut(active))
        return F.relu(total) if self.before is None else total


def activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
