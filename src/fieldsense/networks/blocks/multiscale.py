"""The middle of a multiscale residual unit."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import ConvBN


class MultiscaleConv(nn.Module):
    """A 3x3 convolution, batch norm and ReLU whose output channels are shared out between atrous rates.

    (N, in_channels, H, W) to (N, out_channels, H, W), at the cost of the plain convolution. Each part has
    its own slice of the norm and ReLU, because engines cannot fold them through a concatenation.
    """

    def __init__(self, in_channels: int, out_channels: int, rates: Sequence[int], groups: int = 1) -> None:
        super().__init__()
        parts = len(rates)
        self.grouped = groups > 1
        if out_channels % parts or (self.grouped and groups % parts):
            raise ValueError(f"{parts} rates cannot share {out_channels} channels in {groups} groups evenly.")
        if self.grouped:
            in_channels, groups = in_channels // parts, groups // parts
        self.parts = nn.ModuleList(
            ConvBN(in_channels, out_channels // parts, 3, rate=rate, groups=groups) for rate in rates
        )

    @classmethod
    def split(cls, conv: nn.Conv2d, norm: nn.BatchNorm2d, rates: Sequence[int]) -> Self:
        """Share out the weights of a 3x3 convolution, of stride 1 and without bias, and of its norm."""
        multiscale = cls(conv.in_channels, conv.out_channels, rates, conv.groups)
        whole = nn.ModuleDict({"conv": conv, "norm": norm}).state_dict()
        for i, part in enumerate(multiscale.parts):
            part.load_state_dict({key: t.chunk(len(rates))[i] if t.ndim else t for key, t in whole.items()})
        return multiscale

    def forward(self, x: Tensor) -> Tensor:
        inputs = x.chunk(len(self.parts), dim=1) if self.grouped else [x] * len(self.parts)
        return torch.cat([part(x) for part, x in zip(self.parts, inputs, strict=True)], dim=1)
