"""timm's encoders as the AdapNet family uses them: features at 1/4, 1/8 and 1/16, from multiscale units."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from fieldsense.networks.base import one_of
from fieldsense.networks.blocks.multiscale import MultiscaleConv
from fieldsense.networks.encoders import UnsuitableEncoderError, create_encoder

STRIDES = (4, 8, 16)
RESNET50_DEPTHS = [3, 4, 6, 3]
# The multiscale units' rates, by stage and unit counted from 0.
RATES = {
    (1, 3): (1, 2),  # Res3d
    (2, 2): (1, 2),  # Res4c
    (2, 3): (1, 4),
    (2, 4): (1, 8),
    (2, 5): (1, 16),
    (3, 0): (2, 4),  # Res5a
    (3, 1): (2, 8),
    (3, 2): (2, 16),
}
MULTIGRID = {(3, 0): (2,), (3, 1): (4,), (3, 2): (8,)}

Rates = Mapping[tuple[int, int], Sequence[int]]


class PreActBackbone(nn.Module):
    """AdapNet++'s own encoder: a pre-activation ResNet-50 with multiscale units, behind a batch norm.

    Maps (N, 3, H, W) to three activated tensors at `STRIDES`, whose widths are `channels`.
    """

    def __init__(self, name: str, pretrained: bool | Path, dropout: float, table: Rates) -> None:
        super().__init__()
        resnet: Any = create_encoder(name, pretrained, num_classes=0, output_stride=STRIDES[-1])
        stages = [stage.blocks for stage in resnet.stages]
        for (stage, index), rates in table.items():
            unit = stages[stage][index]
            unit.conv2, unit.norm3 = MultiscaleConv.split(unit.conv2, unit.norm3, rates), nn.Identity()
        stages[-1][-1].drop_path = nn.Dropout(dropout)

        # Both paths of a stage's first unit read its pre-activation, so that can close the stage before
        # instead. The network computes the same, and the skips get activated tensors.
        closing = [units[0].norm1 for units in stages] + [resnet.norm]
        for units in stages:
            units[0].norm1 = nn.Identity()
        self.stem = nn.Sequential(nn.BatchNorm2d(3), resnet.stem, closing[0])
        self.stages = nn.ModuleList(map(nn.Sequential, stages, closing[1:]))
        self.channels = [closing[i].num_features for i in (1, 2, 4)]

    def forward(self, x: Tensor) -> list[Tensor]:
        res2 = self.stages[0](self.stem(x))
        res3 = self.stages[1](res2)
        return [res2, res3, self.stages[3](self.stages[2](res3))]


class TimmBackbone(nn.Module):
    """Any convolutional timm encoder. One laid out as ResNet-50 gets the multiscale units and dropout.

    Maps (N, 3, H, W), in multiples of 32, to three tensors at `STRIDES`, whose widths are `channels`.
    """

    def __init__(self, name: str, pretrained: bool | Path, dropout: float, table: Rates) -> None:
        super().__init__()
        self.net: Any
        try:
            self.net = create_encoder(name, pretrained, features_only=True, output_stride=STRIDES[-1])
            dilated = True
        except UnsuitableEncoderError:
            self.net = create_encoder(name, pretrained, features_only=True)
            dilated = False
        strides, channels = self.net.feature_info.reduction(), self.net.feature_info.channels()
        last_at = {stride: i for i, stride in enumerate(strides)}
        if not {4, 8} <= last_at.keys() or getattr(self.net, "output_fmt", "NCHW") != "NCHW":
            raise UnsuitableEncoderError(
                f"The encoder '{name}' has no (N, C, H, W) features at 1/4 and 1/8 for the decoder's skips.\n"
                "Choose a convolutional encoder, such as 'resnet50.a1_in1k'."
            )
        self.taps = [last_at[4], last_at[8], len(strides) - 1]
        self.channels = [channels[i] for i in self.taps]
        # Encoders that cannot dilate end at 1/32, and the older of them lose pixels to unpadded layers.
        self.resize = not dilated or strides[-1] != STRIDES[-1]
        if (self.resize or not self._add_multiscale_units(dropout, table)) and table is MULTIGRID:
            raise ValueError(f"only an encoder laid out as ResNet-50 takes multigrid units, not {name}")

    def _add_multiscale_units(self, dropout: float, table: Rates) -> bool:
        stages = [getattr(self.net, f"layer{i}", []) for i in (1, 2, 3, 4)]
        if [len(units) for units in stages] != RESNET50_DEPTHS or not _is_plain_bottleneck(stages[-1][-1]):
            return False
        for (stage, index), rates in table.items():
            unit = stages[stage][index]
            unit.conv2 = MultiscaleConv.split(unit.conv2, unit.bn2, rates)
            unit.bn2, unit.act2 = nn.Identity(), nn.Identity()
        stages[-1][-1].drop_path = nn.Dropout(dropout)
        return True

    def forward(self, x: Tensor) -> list[Tensor]:
        features = self.net(x)
        tapped = [features[i] for i in self.taps]
        if not self.resize:
            return tapped
        height, width = x.shape[-2:]
        return [
            F.interpolate(feature, (height // stride, width // stride), mode="bilinear")
            for feature, stride in zip(tapped, STRIDES, strict=True)
        ]


def _is_plain_bottleneck(unit: nn.Module) -> bool:
    return type(unit) is Bottleneck and type(unit.bn2) is nn.BatchNorm2d and type(unit.act2) is nn.ReLU


def create_backbone(
    name: str, pretrained: bool | Path, dropout: float, units: str = "multiscale"
) -> PreActBackbone | TimmBackbone:
    """The backbone for the timm encoder `name`. `dropout` acts on the branch of a ResNet-50's last unit."""
    backbone = PreActBackbone if name.partition(".")[0] == "resnetv2_50" else TimmBackbone
    tables: dict[str, Rates] = {"multiscale": RATES, "multigrid": MULTIGRID, "plain": {}}
    return backbone(name, pretrained, dropout, one_of(tables, units, "units"))
