"""Efficient atrous spatial pyramid pooling (eASPP), and the modules that it grew out of."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import ConvBN, PooledConvBN

CASCADES = {"easpp": 2, "bottleneck": 1, "aspp": 0}


class EASPP(nn.Module):
    """Gathers context at several scales: (N, in_channels, H, W) to (N, channels, H, W), not activated.

    Beside a 1x1 branch and a global one, each rate has a bottleneck of a quarter of the width with two
    atrous convolutions in cascade, which sees 4 * rate + 1 pixels across. A `cascade` of 1 has one
    such convolution. With 0 there is no bottleneck, which is DeepLab v3's ASPP.
    """

    def __init__(
        self, in_channels: int, channels: int = 256, rates: Sequence[int] = (3, 6, 12), cascade: int = 2
    ) -> None:
        super().__init__()
        inner = max(channels // 4, 1)
        self.branches = nn.ModuleList([ConvBN(in_channels, channels)])
        self.branches.extend(
            nn.Sequential(
                ConvBN(in_channels, inner),
                *(ConvBN(inner, inner, 3, rate=rate) for _ in range(cascade)),
                ConvBN(inner, channels),
            )
            if cascade
            else ConvBN(in_channels, channels, 3, rate=rate)
            for rate in rates
        )
        self.pooled = PooledConvBN(in_channels, channels)
        self.merge = ConvBN((len(rates) + 2) * channels, channels, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        local = [branch(x) for branch in self.branches]
        return self.merge(torch.cat([*local, self.pooled(x).expand_as(local[0])], dim=1))
