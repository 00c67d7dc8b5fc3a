"""AdapNet++'s three-stage decoder, with the heads for multiresolution supervision."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import ConvBN, UpConvBN
from fieldsense.networks.blocks.ssma import ChannelAttention

# Logits leave a batch norm, so its scale bounds their confidence, and Adam moves it by only about the
# learning rate a step. From 1, a short training would end before it allowed a confident answer.
LOGIT_SCALE = 3.0


class Features(NamedTuple):
    """What the decoder reads, for an input of (N, 3, H, W)."""

    context: Tensor  # (N, channels, H/16, W/16)
    skip8: Tensor  # (N, skip_channels, H/8, W/8)
    skip4: Tensor  # (N, skip_channels, H/4, W/4)


class RefineStage(nn.Module):
    """Doubles the size of (N, channels, H, W) and refines it with a skip of (N, skip_channels, 2H, 2W)."""

    def __init__(self, channels: int, skip_channels: int, attention: bool, kernels: Sequence[int]) -> None:
        super().__init__()
        self.up = UpConvBN(channels, 2)
        self.attention = ChannelAttention(channels, skip_channels) if attention else None
        self.refine = nn.Sequential(
            ConvBN(channels + skip_channels, channels, kernels[0]),
            *(ConvBN(channels, channels, kernel) for kernel in kernels[1:]),
        )

    def forward(self, x: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the refined tensor and the merely enlarged one."""
        enlarged = self.up(x)
        if self.attention is not None:
            skip = self.attention(skip, enlarged)
        return self.refine(torch.cat([enlarged, skip], dim=1)), enlarged


class Decoder(nn.Module):
    """Maps `Features` to logits of (N, classes, H, W). With `attention` it weighs the skips as SSMA does.

    `refine` has the kernel size of each convolution that follows a skip.
    """

    def __init__(
        self,
        classes: int,
        channels: int = 256,
        skip_channels: int = 24,
        *,
        attention: bool = False,
        refine: Sequence[int] = (3, 3),
    ) -> None:
        super().__init__()
        if not refine or any(kernel % 2 == 0 for kernel in refine):
            raise ValueError(f"refine takes one or more odd kernel sizes, not {refine}")
        self.stages = nn.ModuleList(RefineStage(channels, skip_channels, attention, refine) for _ in range(2))
        self.classify = ConvBN(channels, classes)
        self.up = UpConvBN(classes, 4)
        heads = [ConvBN(channels, classes, relu=False) for _ in self.stages]
        self.auxiliary = nn.ModuleList(heads)
        # Centred on 0, the ReLU would hide each class from the gradient at half of its pixels.
        nn.init.ones_(self.classify.norm.bias)
        for norm in (self.up.norm, *(head.norm for head in heads)):
            nn.init.constant_(norm.weight, LOGIT_SCALE)

    def forward(self, features: Features) -> Tensor:
        return self._decode(features)[0]

    def supervised(self, features: Features) -> list[Tensor]:
        """The logits, then the auxiliary logits at 1/8 and at 1/4."""
        logits, taps = self._decode(features)
        return [logits, *(head(tap) for head, tap in zip(self.auxiliary, taps, strict=True))]

    def _decode(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        x, tap8 = self.stages[0](features.context, features.skip8)
        x, tap4 = self.stages[1](x, features.skip4)
        return self.up(self.classify(x)), [tap8, tap4]
