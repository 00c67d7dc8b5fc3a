"""AdapNet++: semantic segmentation from one sensor."""

from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.backbones import create_backbone
from fieldsense.networks.base import SegmentationNetwork, Supervised, ceil_div, crop
from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.easpp import EASPP

DEFAULT_ENCODER = "resnet50.a1_in1k"
CHANNELS = 256
# Twice the output stride, so that batch norm has 2x2 values even from one tiny image.
SIZE_MULTIPLE = 32


class Stream(nn.Module):
    """All that belongs to one sensor: the encoder, eASPP and the two skip convolutions.

    Maps (N, 3, H, W) to the `Features` of that input padded to a multiple of 32.
    """

    def __init__(
        self, encoder: str, pretrained: bool | Path, skip_channels: int, rates: Sequence[int], dropout: float
    ) -> None:
        super().__init__()
        self.encoder = create_backbone(encoder, pretrained, dropout)
        channels4, channels8, channels16 = self.encoder.channels
        self.context = EASPP(channels16, CHANNELS, rates)
        self.skip8 = ConvBN(channels8, skip_channels, relu=False)
        self.skip4 = ConvBN(channels4, skip_channels, relu=False)

    def forward(self, x: Tensor) -> Features:
        x4, x8, x16 = self.encoder(_pad(x))
        return Features(self.context(x16), self.skip8(x8), self.skip4(x4))


class EncoderDecoder(SegmentationNetwork[Features]):
    """A network that ends in AdapNet++'s decoder, for inputs of any size."""

    stride = 1
    decoder: Decoder
    auxiliary_weights = 0.6, 0.5

    def fuse(self, features: Sequence[Features | None]) -> Features:
        """The decoder's input, from that of each sensor."""
        assert features[0] is not None
        return features[0]

    def decode(self, features: Sequence[Features | None]) -> Tensor:
        return self.decoder(self.fuse(features))

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        """The logits at full size, at 1/8 and at 1/4."""
        outputs = self.decoder.supervised(self.fuse(self.sense_all(xs)))
        return [
            Supervised(crop(logits, xs[0], stride), stride, weight)
            for logits, stride, weight in zip(outputs, (1, 8, 4), (1, *self.auxiliary_weights), strict=True)
        ]


def _pad(x: Tensor) -> Tensor:
    height, width = x.shape[-2:]
    extra_height, extra_width = (ceil_div(n, SIZE_MULTIPLE) * SIZE_MULTIPLE - n for n in (height, width))
    return F.pad(x, (0, extra_width, 0, extra_height))


class AdapNetPP(EncoderDecoder):
    """An encoder with multiscale residual units, eASPP and a three-stage decoder.

    Args:
        encoder: A timm name. "resnetv2_50" is the published pre-activation encoder.
        pretrained: True for the encoder's ImageNet weights, or a safetensors file of them.
        skip_channels: The width of the two skips.
        rates: eASPP's atrous rates.
        dropout: The drop probability in the last unit of a ResNet-50.
    """

    def __init__(
        self,
        classes: int,
        encoder: str = DEFAULT_ENCODER,
        pretrained: bool | Path = False,
        *,
        skip_channels: int = 24,
        rates: Sequence[int] = (3, 6, 12),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.options = {"encoder": encoder, "skip_channels": skip_channels, "rates": list(rates)}
        self.streams = nn.ModuleList([Stream(encoder, pretrained, skip_channels, rates, dropout)])
        self.decoder = Decoder(classes, CHANNELS, skip_channels)
