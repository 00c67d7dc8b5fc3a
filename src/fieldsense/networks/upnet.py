"""UpNet: VGG-16 with smaller inner-product layers, and five up-convolutional refinements."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, Supervised, crop, pad
from fieldsense.networks.blocks.conv import bilinear
from fieldsense.networks.encoders import UnsuitableEncoderError, create_encoder

INNER_CHANNELS = 1024
REFINEMENTS = 5
_AUXILIARY_WEIGHTS = 0, 0, 0.3, 0.3


class Stream(nn.Module):
    """The contraction: (N, 3, H, W), padded to a multiple of 32, to features at 1/32, 1/16 ... 1/2."""

    def __init__(self, encoder: str, pretrained: bool | Path, dropout: float) -> None:
        super().__init__()
        if not encoder.startswith("vgg"):
            raise UnsuitableEncoderError(
                f"upnet is built on VGG, not on '{encoder}'. Choose an encoder such as 'vgg16.tv_in1k'."
            )
        # VGG's own inner-product layers are dropped, and drawing their 120 M weights takes seconds.
        options = {} if pretrained else {"mlp_ratio": 1 / 4096}
        vgg: Any = create_encoder(encoder, pretrained, num_classes=0, **options)
        self.encoder: nn.Sequential = vgg.features
        self.channels = [level["num_chs"] for level in vgg.feature_info[4:0:-1]]
        self.inner = nn.Sequential(
            _xavier(self.channels[0], INNER_CHANNELS, 3),
            nn.ReLU(inplace=True),
            nn.Dropout2d(dropout),
            _xavier(INNER_CHANNELS, INNER_CHANNELS, 1),
            nn.ReLU(inplace=True),
            nn.Dropout2d(dropout),
        )

    def early_layers(self) -> list[nn.Module]:
        """The first three of VGG's five blocks: few weights, but most of its training time."""
        pools = [i for i, layer in enumerate(self.encoder) if isinstance(layer, nn.MaxPool2d)]
        return list(self.encoder)[: pools[2]]

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        x, blocks = pad(x), []
        for layer in self.encoder:
            if isinstance(layer, nn.MaxPool2d):
                blocks.append(x)
            x = layer(x)
        return [self.inner(x), *blocks[:0:-1]]


class Refinement(nn.Module):
    """Doubles the size of (N, width, H, W), adds a skip of (N, skip_channels, 2H, 2W), and convolves."""

    def __init__(self, width: int, skip_channels: int, dropout: float) -> None:
        super().__init__()
        self.up = bilinear(width, width, 2)
        self.skip = _xavier(skip_channels, width, 1)
        self.conv = nn.Sequential(_xavier(width, width, 3), nn.ReLU(inplace=True), nn.Dropout2d(dropout))
        # VGG's features are large, and would drown the coarser answer that they are to refine.
        nn.init.zeros_(self.skip.weight)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.conv(self.up(x) + self.skip(skip))


class UpNet(SegmentationNetwork[Sequence[Tensor]]):
    """Four refinements of `factor` x classes filters, each with a skip, and a fifth that gives the logits.

    Args:
        encoder: The timm name of a VGG.
        pretrained: True for its ImageNet weights, or a safetensors file of them.
        factor: The refinements' filters for each class.
        width: Their number outright, instead.
        dropout: The chance of dropping a whole channel, in the inner layers and the first refinement.
    """

    stride = 1

    def __init__(
        self,
        classes: int,
        encoder: str = "vgg16.tv_in1k",
        pretrained: bool | Path = False,
        *,
        factor: int = 4,
        width: int | None = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        width = width or factor * classes
        if width < 1:
            raise ValueError("factor and width are 1 or more")
        self.options = {"encoder": encoder, "width": width}
        stream = Stream(encoder, pretrained, dropout)
        self.streams = nn.ModuleList([stream])
        self.score = _xavier(INNER_CHANNELS, width, 1)
        self.refinements = nn.ModuleList(
            Refinement(width, channels, 0 if i else dropout) for i, channels in enumerate(stream.channels)
        )
        self.last = nn.Sequential(bilinear(width, width, 2), _xavier(width, classes, 3))
        self.auxiliary = nn.ModuleList(_xavier(width, classes, 1) for _ in self.refinements)

    def decode(self, features: Sequence[Sequence[Tensor] | None]) -> Tensor:
        return self.last(self._refined(features)[-1])

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        """The logits of each refinement, from the last to the first: at full size, 1/2 ... 1/16."""
        levels = self._refined(self.sense_all(xs))
        coarse = [head(level) for head, level in zip(self.auxiliary, levels, strict=True)]
        outputs = zip([self.last(levels[-1]), *coarse[::-1]], (1, *_AUXILIARY_WEIGHTS), strict=True)
        return [Supervised(crop(y, xs[0], 2**i), 2**i, weight) for i, (y, weight) in enumerate(outputs)]

    def _refined(self, features: Sequence[Sequence[Tensor] | None]) -> list[Tensor]:
        assert features[0] is not None
        levels = [self.score(features[0][0])]
        for refine, skip in zip(self.refinements, features[0][1:], strict=True):
            levels.append(refine(levels[-1], skip))
        return levels[1:]


def _xavier(in_channels: int, out_channels: int, kernel: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2)
    nn.init.xavier_uniform_(conv.weight)
    nn.init.zeros_(conv.bias)  # type: ignore[arg-type]
    return conv
