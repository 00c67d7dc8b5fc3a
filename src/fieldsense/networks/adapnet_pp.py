"""AdapNet++: semantic segmentation from one sensor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.backbones import create_backbone
from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.easpp import EASPP

DEFAULT_ENCODER = "resnet50.a1_in1k"
CHANNELS = 256
# Twice the output stride, so that batch norm has 2x2 values even from one tiny image.
SIZE_MULTIPLE = 32


class Stream(nn.Module):
    """All that belongs to one sensor: the encoder, eASPP and the two skip convolutions.

    Maps (N, 3, H, W), in multiples of 32, to `Features`.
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
        x4, x8, x16 = self.encoder(x)
        return Features(self.context(x16), self.skip8(x8), self.skip4(x4))


class EncoderDecoder(nn.Module, ABC):
    """A network that ends in AdapNet++'s decoder, for inputs of any size."""

    decoder: Decoder
    loss_weights: tuple[float, ...] = (1.0, 0.6, 0.5)

    @abstractmethod
    def encode(self, *xs: Tensor) -> Features:
        """Map one (N, 3, H, W) tensor a sensor, in multiples of 32, to the decoder's input."""

    def forward(self, *xs: Tensor) -> Tensor:
        """Map one normalised (N, 3, H, W) tensor a sensor to logits of (N, classes, H, W)."""
        return _crop(self.decoder(self.encode(*map(_pad, xs))), xs[0], 1)

    def supervised(self, *xs: Tensor) -> list[Tensor]:
        """The logits that `loss_weights` weigh: at full size, at 1/8 and at 1/4, rounded up."""
        outputs = self.decoder.supervised(self.encode(*map(_pad, xs)))
        return [_crop(logits, xs[0], stride) for logits, stride in zip(outputs, (1, 8, 4), strict=True)]


def _pad(x: Tensor) -> Tensor:
    height, width = x.shape[-2:]
    extra_height, extra_width = (_ceil_div(n, SIZE_MULTIPLE) * SIZE_MULTIPLE - n for n in (height, width))
    return F.pad(x, (0, extra_width, 0, extra_height))


def _crop(logits: Tensor, image: Tensor, stride: int) -> Tensor:
    height, width = image.shape[-2:]
    return logits[..., : _ceil_div(height, stride), : _ceil_div(width, stride)]


def _ceil_div(n: int, divisor: int) -> int:
    # No negative operand: ONNX rounds integer division towards zero.
    return (n + divisor - 1) // divisor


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
        self.stream = Stream(encoder, pretrained, skip_channels, rates, dropout)
        self.decoder = Decoder(classes, CHANNELS, skip_channels)

    def encode(self, *xs: Tensor) -> Features:
        return self.stream(*xs)
