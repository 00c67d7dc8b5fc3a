"""What every segmentation network offers to its users, to training and to export."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Features = TypeVar("Features", bound=Sequence[Tensor])
Choice = TypeVar("Choice")

# Twice AdapNet's output stride, so that batch norm has 2x2 values even from one tiny image.
SIZE_MULTIPLE = 32


class Supervised(NamedTuple):
    """(N, classes, H / stride, W / stride) logits, rounded up, and their weight in the loss.

    A `student` also learns from the main output, which has the same stride.
    """

    logits: Tensor
    stride: int
    weight: float
    student: bool = False


class SegmentationNetwork(nn.Module, ABC, Generic[Features]):
    """A stream for each sensor, and a decoder over any subset of them.

    What ImageNet trained lies below a module named `encoder`.
    """

    streams: nn.ModuleList
    stride: int
    options: dict[str, Any]
    """The arguments that shape the weights. A model records them, so that defaults may change."""

    @abstractmethod
    def decode(self, features: Sequence[Features | None]) -> Tensor:
        """Logits at 1/`stride`, which may reach past the input's right and lower edges."""

    @abstractmethod
    def supervised(self, *xs: Tensor) -> list[Supervised]:
        """Every output that the loss reads, the main one first."""

    def sense_all(self, xs: Sequence[Tensor | None]) -> list[Features | None]:
        if len(xs) != len(self.streams) or all(x is None for x in xs):
            raise TypeError(f"Expected {len(self.streams)} inputs, one of them at least not None.")
        return [None if x is None else stream(x) for stream, x in zip(self.streams, xs, strict=True)]

    def forward(self, *xs: Tensor | None) -> Tensor:
        """Map a normalised (N, 3, H, W) tensor for each sensor, or None, to logits of (N, classes, H, W)."""
        logits = self.decode(self.sense_all(xs))
        return crop(enlarge(logits, self.stride), next(x for x in xs if x is not None))


def enlarge(x: Tensor, factor: int) -> Tensor:
    return x if factor == 1 else F.interpolate(x, scale_factor=factor, mode="bilinear")


def pad(x: Tensor) -> Tensor:
    """With zeros to the right and below, up to multiples of `SIZE_MULTIPLE`."""
    height, width = x.shape[-2:]
    extra_height, extra_width = (ceil_div(n, SIZE_MULTIPLE) * SIZE_MULTIPLE - n for n in (height, width))
    return F.pad(x, (0, extra_width, 0, extra_height))


def crop(x: Tensor, like: Tensor, stride: int = 1) -> Tensor:
    """The part of `x`, which is at 1/`stride`, that covers `like`."""
    return x[:, :, : ceil_div(like.shape[2], stride), : ceil_div(like.shape[3], stride)]


def ceil_div(n: int, divisor: int) -> int:
    # No negative operand: ONNX rounds integer division towards zero.
    return (n + divisor - 1) // divisor


def one_of(choices: Mapping[str, Choice], name: str, option: str) -> Choice:
    if name not in choices:
        raise ValueError(f"{option} is one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def by_level(features: Sequence[Sequence[Tensor] | None], dropout: float, keep: int) -> list[list[Tensor]]:
    """For each level, every sensor's tensor. A missing sensor gives zeros.

    So does, in each sample, a sensor dropped with the chance `dropout`. At least `keep` sensors stay.
    """
    some = next(one for one in features if one is not None)
    full = [[torch.zeros_like(x) for x in some] if one is None else one for one in features]
    if dropout and len(full) > keep:
        draws = torch.rand(len(full), len(some[0]), 1, 1, 1, device=some[0].device)
        stays = (draws >= dropout) | (draws >= draws.topk(keep, dim=0).values[-1])
        full = [[x * stay for x in one] for one, stay in zip(full, stays, strict=True)]
    return [list(level) for level in zip(*full, strict=True)]
