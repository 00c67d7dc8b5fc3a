"""A ResNet as a row of units with the thesis's names, so that streams can share, join and tap them."""

import copy
from collections.abc import Iterable
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Self

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn

from fieldsense.networks.backbones import PreActBackbone
from fieldsense.networks.encoders import UnsuitableEncoderError, create_encoder

BLOCKS = "res1", "res2", "res3", "res4", "res5"


class ELU(nn.ELU):
    """PyTorch's own takes a third of a training step on a CPU, for digits that 16 bits do not hold."""

    def forward(self, x: Tensor) -> Tensor:
        return _QuickELU.apply(x) if x.is_cpu and x.dtype == torch.bfloat16 else super().forward(x)


class _QuickELU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        slope = x.clamp(max=0).exp_()
        context.save_for_backward(slope)
        return (slope - 1).add_(x.relu())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * context.saved_tensors[0]


class Stream(nn.ModuleDict):
    """Units in order: `res1`, `res2a`, `res2b` and so on. Each block halves the size."""

    @classmethod
    def resnet(cls, name: str, pretrained: bool | Path, elu_from: str | None = None) -> Self:
        """timm's ResNet of that name, with ELU for ReLU in the block `elu_from` and those after it."""
        net: Any = create_encoder(name, pretrained, num_classes=0)
        if hasattr(net, "layer4"):
            stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool)
            stream = cls({"res1": stem} | _named(getattr(net, f"layer{i}") for i in (1, 2, 3, 4)))
        elif name.startswith("resnetv2_"):
            stream = cls({"res1": net.stem} | _named(stage.blocks for stage in net.stages))
            stream["res5_out"] = net.norm
        else:
            raise UnsuitableEncoderError(
                f"The encoder '{name}' is not a ResNet. Choose one such as 'resnet50.a1_in1k'."
            )
        for key, unit in stream.items():
            if elu_from and key >= elu_from:
                _use_elu(unit)
        return stream

    def forward(self, x: Tensor) -> Tensor:
        for unit in self.values():
            x = unit(x)
        return x

    def part(self, after: str = "", through: str = "res5") -> Self:
        """The very units that follow one block or unit, up to the end of another."""
        return type(self)(
            {
                key: unit
                for key, unit in self.items()
                if (not after or key[: len(after)] > after) and key[: len(through)] <= through
            }
        )

    def last(self, place: str) -> nn.Module:
        """The unit of that name, or the last of that block."""
        if place not in self and place not in {key[:4] for key in self}:
            raise ValueError(f"the encoder has no {place}, only {', '.join(self)}")
        return self[[key for key in self if key.startswith(place) and key != "res5_out"][-1]]

    def width(self, place: str) -> int:
        """The channels that leave a block or unit."""
        convolutions = [one for one in self.last(place).modules() if isinstance(one, nn.Conv2d)]
        return convolutions[-1].out_channels

    def widen(self, unit: str, more: int, factor: float = 0) -> None:
        """Let a block's first unit read `more` channels, whose weights are its own times `factor`."""
        first: Any = self[unit]
        first.widened, shortcut = True, getattr(first, "downsample", None)
        for reader in (first.conv1, shortcut) if shortcut else (first,):
            conv = next(one for one in reader.modules() if isinstance(one, nn.Conv2d))
            weight = conv.weight.detach()
            conv.weight = nn.Parameter(torch.cat([weight, factor * weight[:, :more]], dim=1))
            conv.in_channels += more
        if norm := getattr(first, "norm1", None):
            first.norm1 = BatchNormAct2d(norm.num_features + more, act_layer=type(norm.act))
            state = norm.state_dict()
            first.norm1.load_state_dict(
                {k: torch.cat([x, x[:more]]) if x.ndim else x for k, x in state.items()}
            )

    def twin(self) -> Self:
        """With equal weights of its own."""
        return copy.deepcopy(self)


def units_of(backbone: Any) -> dict[str, nn.Module]:
    """The residual units of an AdapNet's encoder."""
    if isinstance(backbone, PreActBackbone):
        return _named(stage[0] for stage in backbone.stages)  # type: ignore[index]
    return _named(getattr(backbone.net, f"layer{i}") for i in (1, 2, 3, 4))


def _named(blocks: Iterable[Any]) -> dict[str, nn.Module]:
    return {
        block + ("z" * (i // 26) + ascii_lowercase[i % 26]): unit
        for block, units in zip(BLOCKS[1:], blocks, strict=True)
        for i, unit in enumerate(units)
    }


def _use_elu(unit: nn.Module) -> None:
    for module in list(unit.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.ReLU):
                setattr(module, name, ELU())
