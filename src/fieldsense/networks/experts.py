"""What the fusions of whole single-sensor networks share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fieldsense.networks.base import SegmentationNetwork, Supervised, crop, enlarge


class Opinion(NamedTuple):
    """What an expert makes of an input of (N, 3, H, W)."""

    context: Tensor  # (N, channels, h, w), its coarsest features
    logits: Tensor  # (N, classes, H / stride, W / stride), rounded up


class Expert(nn.Module):
    """A single-sensor `network` as the stream of a fusion whose logits are at 1/`stride`."""

    def __init__(self, network: SegmentationNetwork[Any], stride: int) -> None:
        super().__init__()
        self.network, self.stride = network, stride
        # One small frame tells which features are coarsest and how wide, whatever the architecture.
        training = network.training
        with torch.no_grad():
            levels = network.eval().streams[0](torch.zeros(1, 3, 32, 32))
        network.train(training)
        self._coarsest = min(range(len(levels)), key=lambda i: levels[i].shape[-1])
        self.channels: int = levels[self._coarsest].shape[1]

    def forward(self, x: Tensor) -> Opinion:
        levels = self.network.streams[0](x)
        logits = enlarge(self.network.decode([levels]), self.network.stride // self.stride)
        return Opinion(levels[self._coarsest], crop(logits, x, self.stride))


class ExpertFusion(SegmentationNetwork[Opinion]):
    """Combines the logits of a single-sensor network for each sensor. A sensor alone gets its expert's."""

    def __init__(self, experts: Sequence[SegmentationNetwork[Any]], classes: int) -> None:
        super().__init__()
        self.stride, self.options = min(expert.stride for expert in experts), {}
        self.streams = nn.ModuleList(Expert(expert, self.stride) for expert in experts)

    @property
    def experts(self) -> list[SegmentationNetwork[Any]]:
        return [stream.network for stream in self.streams if isinstance(stream, Expert)]

    @abstractmethod
    def combine(self, opinions: Mapping[int, Opinion]) -> Tensor:
        """Logits from two or more opinions, each under its sensor's position."""

    def decode(self, features: Sequence[Opinion | None]) -> Tensor:
        present = {i: opinion for i, opinion in enumerate(features) if opinion is not None}
        return self.combine(present) if len(present) > 1 else next(iter(present.values())).logits

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        """The logits from all sensors. With three or more, also those from a random few."""
        opinions = self.sense_all(xs)
        outputs = [Supervised(self.decode(opinions), self.stride, 1)]
        if len(xs) > 2:
            kept = torch.randperm(len(xs))[: int(torch.randint(2, len(xs), ()))].tolist()
            outputs.append(Supervised(self.combine({i: opinions[i] for i in sorted(kept)}), self.stride, 0.5))
        return outputs


def mean(tensors: Sequence[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0]) / len(tensors)


def passing(classes: int, kernel: int) -> nn.Conv2d:
    """A convolution over logits that starts as the identity, so that a fusion starts as their mean."""
    conv = nn.Conv2d(classes, classes, kernel, padding=kernel // 2)
    nn.init.dirac_(conv.weight)
    nn.init.zeros_(conv.bias)  # type: ignore[arg-type]
    return conv
