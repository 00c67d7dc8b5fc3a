"""`fast`: a light encoder for each sensor, SSMA gates and slim decoders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, Supervised, by_level, ceil_div, crop, enlarge
from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.blocks.easpp import EASPP
from fieldsense.networks.blocks.ssma import SSMABlock
from fieldsense.networks.encoders import UnsuitableEncoderError, create_encoder

Pyramid = Sequence[Tensor]
"""Features at each of `STRIDES`."""

STRIDES = 4, 8, 16, 32
LARGE: dict[str, Any] = {
    "encoder": "resnet50.a1_in1k",
    "side_encoder": "resnet18.a1_in1k",
    "widths": (64, 96, 192, 256),
}


class Stream(nn.Module):
    """An ImageNet encoder, with each level brought to its width: (N, 3, H, W) to a `Pyramid`."""

    def __init__(
        self, encoder: str, pretrained: bool | Path, widths: Sequence[int], drop_path: float
    ) -> None:
        super().__init__()
        options = {"drop_path_rate": drop_path} if drop_path else {}
        model: Any = create_encoder(
            encoder, pretrained, features_only=True, out_indices=(1, 2, 3, 4), **options
        )
        channels = model.feature_info.channels()
        if (strides := tuple(model.feature_info.reduction())) != STRIDES:
            raise UnsuitableEncoderError(
                f"The encoder '{encoder}' has its features at strides {strides}, and fast needs {STRIDES}. "
                "Choose a MobileNet, an EfficientNet or a ResNet."
            )
        if encoder.startswith("mobilenet") and hasattr(model.blocks[-1][0], "conv"):
            # Their last layer only widens the features sixfold, for the classifier.
            channels[-1] = model.blocks[-1][0].conv.in_channels
            model.blocks[-1] = nn.Identity()
        self.encoder: Any = model
        self.project = nn.ModuleList(ConvBN(c, w, relu=False) for c, w in zip(channels, widths, strict=True))

    def early_layers(self) -> list[nn.Module]:
        """The encoder's layers down to 1/8: few weights, but half of its training time."""
        last = self.encoder.get_submodule(self.encoder.feature_info.module_name(1))
        layers = [module for module in self.encoder.modules() if list(module.parameters(recurse=False))]
        return layers[: max(layers.index(module) for module in last.modules() if module in layers) + 1]

    def forward(self, x: Tensor) -> Pyramid:
        return self.projected(self.encoded(x))

    def encoded(self, x: Tensor) -> Pyramid:
        if self.training and len(x) == 1 and max(x.shape[2:]) <= STRIDES[-1]:
            x = F.pad(x, (0, STRIDES[-1]))  # batch norm needs two values
        return self.encoder(x)

    def projected(self, levels: Pyramid) -> Pyramid:
        return [project(level) for project, level in zip(self.project, levels, strict=True)]


class Decoder(nn.Module):
    """eASPP at the top of a `Pyramid`, then one 3x3 convolution a level on the way down."""

    def __init__(self, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.context = nn.Sequential(EASPP(widths[-1], widths[-1], rates=(1, 2, 4)), nn.ReLU(inplace=True))
        finer, coarser = widths[-2::-1], widths[:0:-1]
        self.narrow = nn.ModuleList(ConvBN(c, f, relu=False) for c, f in zip(coarser, finer, strict=True))
        self.refine = nn.ModuleList(ConvBN(width, width, 3) for width in finer)
        self.classify = nn.Conv2d(widths[0], classes, 1)
        self.auxiliary = nn.Conv2d(widths[-2], classes, 1)

    def forward(self, pyramid: Pyramid) -> tuple[Tensor, Tensor]:
        """Logits at 1/4, and auxiliary ones at 1/16."""
        levels = [self.context(pyramid[-1])]
        for narrow, refine, skip in zip(self.narrow, self.refine, pyramid[-2::-1], strict=True):
            levels.append(refine(F.relu(crop(enlarge(narrow(levels[-1]), 2), skip) + skip)))
        return self.classify(levels[-1]), self.auxiliary(levels[1])


class Fast(SegmentationNetwork[Pyramid]):
    """Segmentation from any subset of `sensors`.

    The streams never read each other, so a sensor that is left out costs nothing and disturbs nothing.
    Two or more are fused by gates. One alone has a decoder of its own, trained at every step on the
    labels and on the fused answer.

    Args:
        encoder: The timm name of the first sensor's encoder.
        side_encoder: That of the others'.
        pretrained: True for ImageNet weights, or where they lie: see `create_encoder`.
        widths: The channels at each of `STRIDES`.
        drop_path: The chance that training skips an encoder's last residual block; earlier ones, less.
    """

    stride = STRIDES[0]

    def __init__(
        self,
        sensors: Sequence[str],
        classes: int,
        encoder: str = "mobilenetv3_large_100.ra_in1k",
        pretrained: bool | Path = False,
        *,
        side_encoder: str = "mobilenetv3_small_100.lamb_in1k",
        widths: Sequence[int] | None = None,
        drop_path: float = 0.15,
    ) -> None:
        super().__init__()
        count = len(sensors)
        # The finest level is the dearest, but narrower than the classes it would blur them together.
        finest = min(16 * ceil_div(classes, 16), 64)
        widths = widths or (finest, max(finest, 48), 96, 128)
        self.options = {"encoder": encoder, "side_encoder": side_encoder, "widths": list(widths)}
        self.streams = nn.ModuleList(
            Stream(side_encoder if i else encoder, pretrained, widths, drop_path) for i in range(count)
        )
        self.solo = nn.ModuleList(Decoder(classes, widths) for _ in sensors)
        if count > 1:
            self.gates = nn.ModuleList(
                SSMABlock(width, count, min(4 * count, width * count // 8), gate_kernel=1) for width in widths
            )
            self.joint = Decoder(classes, widths)

    def decode(self, features: Sequence[Pyramid | None]) -> Tensor:
        present = [i for i, one in enumerate(features) if one is not None]
        if len(present) == 1:
            return self.solo[present[0]](features[present[0]])[0]
        return self.joint(self._fuse(features))[0]

    @property
    def decoders(self) -> list[Decoder]:
        """The joint one, if there is one, and then each sensor's own."""
        every = getattr(self, "joint", None), *self.solo
        return [decoder for decoder in every if isinstance(decoder, Decoder)]

    def answers(self, xs: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """What each of `decoders` gives."""
        features = self.sense_all(xs)
        pyramids = [self._fuse(features), *features] if len(xs) > 1 else features
        return [decoder(pyramid) for decoder, pyramid in zip(self.decoders, pyramids, strict=True)]

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        outputs = []
        for place, (logits, auxiliary) in enumerate(self.answers(xs)):
            weight, student = (0.5, True) if place else (1, False)
            outputs.append(Supervised(crop(logits, xs[0], 4), 4, weight, student))
            outputs.append(Supervised(crop(auxiliary, xs[0], 16), 16, 0.3 * weight))
        return outputs

    def _fuse(self, features: Sequence[Pyramid | None]) -> Pyramid:
        levels = by_level(features, dropout=0.25 * self.training, keep=2)
        return [gate(*level) for gate, level in zip(self.gates, levels, strict=True)]
