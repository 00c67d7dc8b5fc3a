"""The stages in which each architecture is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.fast import Stream
from fieldsense.networks.ssma import SSMA
from fieldsense.runtime.manifest import Manifest
from fieldsense.training.segmentation.config import SegmentationConfig


@dataclass(frozen=True)
class Plan:
    """One stage. `steps` is its length in the thesis, which also sets its share of any other budget.

    The rates are factors on the configured one, and `batch` on the configured size.
    """

    name: str
    network: SegmentationNetwork[Any]
    positions: Sequence[int]
    steps: int = 150_000
    rate: float = 1
    encoder_rate: float | None = None
    batch: float = 1
    cost: float = 1
    frozen: Sequence[nn.Module] = ()


def plans(
    network: SegmentationNetwork[Any], manifest: Manifest, config: SegmentationConfig, fine_tuning: bool
) -> list[Plan]:
    if isinstance(network, SSMA):
        return _ssma(network, len(manifest.classes), config.recipe == "thesis", fine_tuning)
    frozen = [
        layer
        for stream, sensor in zip(network.streams, manifest.sensors, strict=True)
        # ImageNet's first layers suit colour photographs as they are.
        if config.freeze_early and config.pretrained and isinstance(stream, Stream) and sensor.channels == 3
        for layer in stream.early_layers()
    ]
    return [Plan("training", network, range(len(network.streams)), frozen=frozen)]


def _ssma(network: SSMA, classes: int, thesis: bool, fine_tuning: bool) -> list[Plan]:
    count = len(network.streams)
    everything = range(count)
    # A short run cannot afford to discard most of its steps' decoders, nor to crawl through the last stage.
    experts = [
        Plan(f"expert {name}", _expert(network.streams[i], classes), [i], 150_000 if thesis else 50_000)
        for i, name in enumerate(network.sensors)
    ]
    fusion = Plan(
        "fusion", network, everything, 100_000, 1, 0.1 if thesis else None, 7 / 8, 0.4 + 0.5 * count
    )
    decoder = Plan(
        "decoder",
        network,
        everything,
        steps=50_000 if thesis else 15_000,
        rate=0.01 if thesis else 0.1,
        batch=12 / 8,
        cost=0.7 + 0.25 * count,
        frozen=list(network.streams),
    )
    return [fusion, decoder] if fine_tuning else [*experts, fusion, decoder]


def _expert(stream: Any, classes: int) -> AdapNetPP:
    """AdapNet++ around one of SSMA's own streams, so that training it trains that stream."""
    expert = AdapNetPP(classes, "resnet18", skip_channels=stream.skip4.conv.out_channels)
    expert.streams[0] = stream
    return expert
