"""The stages in which each architecture is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.experts import ExpertFusion
from fieldsense.networks.ssma import SSMA
from fieldsense.networks.stack import Stack
from fieldsense.networks.upnet import REFINEMENTS
from fieldsense.networks.voting import Average, Maximum
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.training.segmentation.config import SegmentationConfig

_UPNET_STEPS = 300_000


@dataclass(frozen=True)
class Plan:
    """One stage. `steps` is its length as published, which also sets its share of any other budget.

    The rates are factors on the configured one, and `batch` on the configured size. `model` says which of
    the config's `per_model` settings hold. Given an `output`, only that one of the supervised ones learns.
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
    model: str = ""
    output: int | None = None
    encoder: str = "encoder"


def plans(
    network: SegmentationNetwork[Any],
    manifest: SegmentationManifest,
    config: SegmentationConfig,
    fine_tuning: bool,
) -> list[Plan]:
    if isinstance(network, SSMA):
        return _ssma(network, len(manifest.classes), config, fine_tuning)
    if isinstance(network, ExpertFusion):
        return _experts_then_fusion(network, manifest, config, fine_tuning)
    architecture = manifest.architecture
    model = architecture.options["expert"] if isinstance(network, Stack) else architecture.name
    whole = Plan("training", network, range(len(network.streams)), model=model)
    return _end_to_end(whole, manifest, config, fine_tuning)


def _end_to_end(
    plan: Plan, manifest: SegmentationManifest, config: SegmentationConfig, fine_tuning: bool
) -> list[Plan]:
    streams: list[Any] = list(plan.network.streams)
    frozen = [
        layer
        for stream, position in zip(streams, plan.positions, strict=True)
        # ImageNet's first layers suit colour photographs as they are.
        if config.for_model(plan.model).freeze_early and config.pretrained
        if hasattr(stream, "early_layers")
        if manifest.streams[position].is_photo and manifest.streams[position].channels == 3
        for layer in stream.early_layers()
    ]
    plan = replace(plan, frozen=frozen)
    if plan.model != "upnet":
        return [plan]
    if config.recipe != "thesis":
        return [replace(plan, rate=0.3, encoder_rate=config.for_model("upnet").encoder_rate / 3)]  # no norms
    refinements = [
        replace(plan, name=f"{plan.name}, refinement {i}", steps=_UPNET_STEPS, output=REFINEMENTS - i)
        for i in range(1, REFINEMENTS + 1)
    ]
    return refinements[-1:] if fine_tuning else refinements


def _experts_then_fusion(
    network: ExpertFusion, manifest: SegmentationManifest, config: SegmentationConfig, fine_tuning: bool
) -> list[Plan]:
    name, options, count = manifest.architecture.name, manifest.architecture.options, len(network.streams)
    stages = []
    for i, (sensor, expert) in enumerate(zip(manifest.streams, network.experts, strict=True)):
        if sensor.name not in config.experts:
            model = options["per_sensor"].get(sensor.name, options)["expert"]
            plan = Plan(f"expert {sensor.name}", expert, [i], model=model)
            stages += _end_to_end(plan, manifest, config, fine_tuning)
    if isinstance(network, Average | Maximum):
        return stages
    fusion = Plan(
        "fusion", network, range(count), cost=0.35 * count, frozen=list(network.streams), model=name
    )
    if config.recipe != "thesis":
        # It starts as the experts' mean and has few weights, so most steps are better spent on them.
        return [*stages, replace(fusion, steps=40_000, rate=0.3)]
    return [
        *stages,
        replace(fusion, steps=_UPNET_STEPS) if name == "lfc" else replace(fusion, steps=50_000, rate=0.01),
    ]


def _ssma(network: SSMA, classes: int, config: SegmentationConfig, fine_tuning: bool) -> list[Plan]:
    count, thesis = len(network.streams), config.recipe == "thesis"
    everything = range(count)
    # A short run cannot afford to discard most of its steps' decoders, nor to crawl through the last stage.
    steps = 150_000 if thesis else 50_000
    he_init = config.network.get("he_init", thesis)
    experts = [
        Plan(f"expert {name}", _expert(network, i, classes, he_init), [i], steps, model="adapnet++")
        for i, name in enumerate(network.sensors)
        if name not in config.experts
    ]
    fusion = Plan(
        "fusion",
        network,
        everything,
        100_000,
        1,
        0.1 if thesis else None,
        7 / 8,
        0.4 + 0.5 * count,
        model="ssma",
        encoder="streams" if thesis else "encoder",  # the thesis counts eASPP as the encoder's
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
        model="ssma",
    )
    return [fusion, decoder] if fine_tuning else [*experts, fusion, decoder]


def _expert(network: SSMA, position: int, classes: int, he_init: bool) -> AdapNetPP:
    """AdapNet++ around one of SSMA's own streams, so that training it trains that stream."""
    alike = {key: network.options[key] for key in ("skip_channels", "refine")}
    expert = AdapNetPP(
        classes, "resnet18", auxiliary_weights=network.auxiliary_weights, he_init=he_init, **alike
    )
    expert.streams[0] = network.streams[position]
    return expert
