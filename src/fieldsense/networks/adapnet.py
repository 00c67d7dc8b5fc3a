"""AdapNet: a ResNet with multiscale residual units and a very small decoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from fieldsense.networks.adapnet_pp import CHANNELS, DEFAULT_ENCODER
from fieldsense.networks.backbones import STRIDES, create_backbone
from fieldsense.networks.base import SegmentationNetwork, Supervised, crop, one_of, pad
from fieldsense.networks.blocks.conv import ConvBN, UpConvBN, he_start
from fieldsense.networks.blocks.decoder import LOGIT_SCALE
from fieldsense.networks.blocks.easpp import CASCADES, EASPP

_FRONT_SHIFT = 2.0


class Stream(nn.Module):
    """Maps (N, 3, H, W), padded to a multiple of 32, to features at 1/16, 1/8 and 1/4."""

    def __init__(
        self,
        encoder: str,
        pretrained: bool | Path,
        dropout: float,
        units: str,
        front: bool,
        context: str | None,
    ) -> None:
        super().__init__()
        self.front = _front() if front else nn.Identity()
        self.encoder = create_backbone(encoder, pretrained, dropout, units)
        self.channels = self.encoder.channels[::-1]
        self.context: nn.Module = nn.Identity()
        if context:
            self.context = EASPP(self.channels[0], CHANNELS, cascade=one_of(CASCADES, context, "context"))
            self.channels[0] = CHANNELS

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        x4, x8, x16 = self.encoder(self.front(pad(x)))
        return self.context(x16), x8, x4


def _front() -> ConvBN:
    """The added first convolution. It starts by passing the picture on, lifted clear of its ReLU."""
    front = ConvBN(3, 3, 3)
    with torch.no_grad():
        front.conv.weight.zero_()[:, :, 1, 1] = torch.eye(3)
    nn.init.constant_(front.norm.bias, _FRONT_SHIFT)
    return front


class AdapNet(SegmentationNetwork[Sequence[Tensor]]):
    """Class scores at 1/16, enlarged by transposed convolutions, with a skip added on the way.

    Args:
        front: Whether a 3x3 convolution precedes the encoder.
        skips: 1 adds the encoder's features at 1/8, 2 those at 1/4 too, and 0 neither.
        context: A module of `AdapNetPP` to follow the encoder, such as "aspp".
        width: The channels to which skips are added. By default twice the classes.

    The other arguments are those of `AdapNetPP`.
    """

    stride = 1

    def __init__(
        self,
        classes: int,
        encoder: str = DEFAULT_ENCODER,
        pretrained: bool | Path = False,
        *,
        dropout: float = 0.5,
        units: str = "multiscale",
        front: bool = True,
        skips: int = 1,
        context: str | None = None,
        width: int | None = None,
        he_init: bool = False,
    ) -> None:
        super().__init__()
        if skips not in (0, 1, 2):
            raise ValueError(f"skips is 0, 1 or 2, not {skips!r}")
        width = width or 2 * classes
        self.options = {"encoder": encoder, "units": units, "front": front}
        self.options |= {"skips": skips, "context": context, "width": width}
        stream = Stream(encoder, pretrained, dropout, units, front, context)
        self.streams = nn.ModuleList([stream])
        widths = [classes, *[width] * skips]
        self.score = ConvBN(stream.channels[0], classes, relu=False)
        self.ups = nn.ModuleList(UpConvBN(before, 2, width) for before in widths[:-1])
        self.skips = nn.ModuleList(ConvBN(c, width, relu=False) for c in stream.channels[1 : skips + 1])
        self.last = UpConvBN(widths[-1], STRIDES[-1 - skips], classes)
        nn.init.constant_(self.last.norm.weight, LOGIT_SCALE)
        if he_init:
            he_start(self)

    def decode(self, features: Sequence[Sequence[Tensor] | None]) -> Tensor:
        assert features[0] is not None
        x = self.score(features[0][0])
        for up, skip, level in zip(self.ups, self.skips, features[0][1:], strict=False):
            x = up(x) + skip(level)
        return self.last(x)

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        return self.scored(self.sense_all(xs), xs[0])

    def scored(self, features: Sequence[Sequence[Tensor] | None], like: Tensor) -> list[Supervised]:
        return [Supervised(crop(self.decode(features), like), 1, 1)]
