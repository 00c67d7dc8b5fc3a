"""Channel stacking: one single-sensor network reads all the sensors' pictures at once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, Supervised, by_level

_SIDE_SCALE = 0.1
"""Further sensors start faint: at full strength they would spoil ImageNet's features of the first."""


class Picture(nn.Module):
    """A stream that only hands its input on."""

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        return (x,)


class Stack(SegmentationNetwork[Sequence[Tensor]]):
    """Widens `network`, in place, to take three channels from each of `count` sensors.

    A missing sensor gives zeros, as does one dropped from a training sample with the chance `sensor_dropout`.
    """

    def __init__(self, network: SegmentationNetwork[Any], count: int, *, sensor_dropout: float = 0) -> None:
        super().__init__()
        self.network, self.stride, self.sensor_dropout, self.options = (
            network,
            network.stride,
            sensor_dropout,
            {},
        )
        self.streams = nn.ModuleList(Picture() for _ in range(count))
        _widen(network.streams[0], count)

    def decode(self, features: Sequence[Sequence[Tensor] | None]) -> Tensor:
        return self.network.decode(self.network.sense_all([self._stacked(features)]))

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        return self.network.supervised(self._stacked(self.sense_all(xs)))

    def _stacked(self, features: Sequence[Sequence[Tensor] | None]) -> Tensor:
        (pictures,) = by_level(features, self.sensor_dropout * self.training, keep=1)
        return torch.cat(pictures, dim=1)


@torch.no_grad()
def _widen(stream: nn.Module, count: int) -> None:
    """Repeat the inputs of the first convolution, and of a batch norm before it."""
    for name, layer in stream.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            stream.set_submodule(name, nn.BatchNorm2d(3 * count))
        elif isinstance(layer, nn.Conv2d):
            weights = [layer.weight, *[_SIDE_SCALE * layer.weight] * (count - 1)]
            layer.weight, layer.in_channels = nn.Parameter(torch.cat(weights, dim=1)), 3 * count
            return
