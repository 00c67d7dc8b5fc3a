"""AdapNet++: semantic segmentation from one sensor."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from fieldsense.networks.backbones import create_backbone
from fieldsense.networks.base import SegmentationNetwork, Supervised, crop, one_of, pad
from fieldsense.networks.blocks.conv import ConvBN, he_start
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.easpp import CASCADES, EASPP

DEFAULT_ENCODER = "resnet50.a1_in1k"
CHANNELS = 256


class Stream(nn.Module):
    """All that belongs to one sensor: the encoder, eASPP and the two skip convolutions.

    Maps (N, 3, H, W) to the `Features` of that input padded to a multiple of 32.
    """

    def __init__(
        self,
        encoder: str,
        pretrained: bool | Path,
        skip_channels: int,
        rates: Sequence[int],
        dropout: float,
        units: str = "multiscale",
        context: str = "easpp",
    ) -> None:
        super().__init__()
        if min(skip_channels, *rates) < 1:
            raise ValueError("skip_channels and rates are 1 or more")
        self.options = {"encoder": encoder, "skip_channels": skip_channels, "rates": list(rates)}
        self.options |= {"units": units, "context": context}
        self.encoder = create_backbone(encoder, pretrained, dropout, units)
        channels4, channels8, channels16 = self.encoder.channels
        self.context = EASPP(channels16, CHANNELS, rates, one_of(CASCADES, context, "context"))
        self.skip8 = ConvBN(channels8, skip_channels, relu=False)
        self.skip4 = ConvBN(channels4, skip_channels, relu=False)

    def forward(self, x: Tensor) -> Features:
        x4, x8, x16 = self.encoder(pad(x))
        return Features(self.context(x16), self.skip8(x8), self.skip4(x4))


class EncoderDecoder(SegmentationNetwork[Features]):
    """A network that ends in AdapNet++'s decoder, for inputs of any size."""

    stride = 1
    decoder: Decoder

    def __init__(self, auxiliary_weights: Sequence[float]) -> None:
        super().__init__()
        if len(auxiliary_weights) != 2 or min(auxiliary_weights) < 0:
            raise ValueError(f"auxiliary_weights takes two numbers of 0 or more, not {auxiliary_weights}")
        self.auxiliary_weights = tuple(auxiliary_weights)

    def fuse(self, features: Sequence[Features | None]) -> Features:
        """The decoder's input, from that of each sensor."""
        assert features[0] is not None
        return features[0]

    def decode(self, features: Sequence[Features | None]) -> Tensor:
        return self.decoder(self.fuse(features))

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        return self.scored(self.sense_all(xs), xs[0])

    def scored(self, features: Sequence[Features | None], like: Tensor) -> list[Supervised]:
        """The logits at full size, at 1/8 and at 1/4."""
        outputs = self.decoder.supervised(self.fuse(features))
        return [
            Supervised(crop(logits, like, stride), stride, weight)
            for logits, stride, weight in zip(outputs, (1, 8, 4), (1, *self.auxiliary_weights), strict=True)
        ]


class AdapNetPP(EncoderDecoder):
    """An encoder with multiscale residual units, eASPP and a three-stage decoder.

    Args:
        encoder: A timm name. "resnetv2_50" is the published pre-activation encoder.
        pretrained: True for the encoder's ImageNet weights, or a safetensors file of them.
        skip_channels: The width of the two skips.
        rates: eASPP's atrous rates.
        dropout: The drop probability in the last unit of a ResNet-50.
        units: A ResNet-50's late units: "multiscale", "multigrid" or "plain".
        context: "easpp", "bottleneck" for that without the cascade, or "aspp".
        refine: The kernel size of each convolution that follows a skip.
        auxiliary_weights: The losses' weights at 1/8 and 1/4.
        he_init: Whether new convolutions start as in the thesis, which suits only a long training.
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
        units: str = "multiscale",
        context: str = "easpp",
        refine: Sequence[int] = (3, 3),
        auxiliary_weights: Sequence[float] = (0.6, 0.5),
        he_init: bool = False,
    ) -> None:
        super().__init__(auxiliary_weights)
        stream = Stream(encoder, pretrained, skip_channels, rates, dropout, units, context)
        self.options, self.streams = stream.options | {"refine": list(refine)}, nn.ModuleList([stream])
        self.decoder = Decoder(classes, CHANNELS, skip_channels, refine=refine)
        if he_init:
            he_start(self)
