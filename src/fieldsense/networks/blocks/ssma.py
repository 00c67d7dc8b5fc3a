"""Self-supervised model adaptation (SSMA): the fusion block and the channel attention of its skips."""

import torch
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import ConvBN, PooledConvBN


class SSMABlock(nn.Module):
    """Fuses `streams` tensors of (N, channels, H, W) into one of the same shape, not activated.

    The streams are concatenated, weighed element by element by `gate`, and reduced.

    Args:
        eta: How many times narrower than the concatenation the gate's bottleneck is.
        gate_kernel: The size of the gate's two convolutions.
        reduce_kernel: The size of the reducing convolution.
        norm: Whether the reduction has a batch norm, or else a bias.
    """

    def __init__(
        self,
        channels: int,
        streams: int = 2,
        eta: int = 16,
        *,
        gate_kernel: int = 3,
        reduce_kernel: int = 1,
        norm: bool = True,
    ) -> None:
        super().__init__()
        if eta < 1:
            raise ValueError(f"eta is 1 or more, not {eta}")
        joint = streams * channels
        inner = max(joint // eta, 1)
        self.gate = nn.Sequential(
            nn.Conv2d(joint, inner, gate_kernel, padding=gate_kernel // 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(inner, joint, gate_kernel, padding=gate_kernel // 2),
            nn.Sigmoid(),
        )
        self.reduce: nn.Module
        if norm:
            self.reduce = ConvBN(joint, channels, reduce_kernel, relu=False)
        else:
            self.reduce = nn.Conv2d(joint, channels, reduce_kernel, padding=reduce_kernel // 2)
            nn.init.kaiming_normal_(self.reduce.weight)  # No norm restores the scale that the gate halves.

    def forward(self, *xs: Tensor) -> Tensor:
        x = torch.cat(xs, dim=1)
        return self.reduce(x * self.gate(x))


class ChannelAttention(nn.Module):
    """Weighs the channels of a skip, (N, channels, H, W), by the spatial average of a guiding tensor."""

    def __init__(self, guide_channels: int, channels: int) -> None:
        super().__init__()
        self.weigh = PooledConvBN(guide_channels, channels)
        # Start near 1: centred on 0, the ReLU would shut a random half of the skip in every image.
        nn.init.constant_(self.weigh.norm.weight, 0.1)
        nn.init.ones_(self.weigh.norm.bias)

    def forward(self, skip: Tensor, guide: Tensor) -> Tensor:
        return skip * self.weigh(guide)
