"""The stages in which each motion network is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from fieldsense.networks.motion.fast import FastMotion
from fieldsense.training.motion.config import MotionConfig


@dataclass(frozen=True)
class Plan:
    """`steps` is its published length, and sets its share. `rate` and `batch` are factors on the config's."""

    name: str
    steps: int
    frozen: Sequence[nn.Module] = ()
    rate: float = 1
    batch: float = 1
    cost: float = 1
    motion: bool = True


def plans(network: Any, config: MotionConfig, labelled: bool, trained: bool) -> list[Plan]:
    """`labelled`: the data has classes. `trained`: the semantic stream knows every class."""
    knows = trained or config.pretrained
    if isinstance(network, FastMotion):
        if labelled:
            return [Plan("training", 150_000, network.stream.early_layers() if knows else ())]
        # A few scenes would only teach the encoder what their objects look like.
        return [Plan("training", 150_000, [network.semantic or network.stream.encoder] * knows)]

    thesis, fixed = config.recipe == "thesis", []
    if network.sees and (network.semantic or knows):
        fixed = [network.semantic or network.stream.encoder]
    if network.semantic and not labelled:  # nothing would keep its classes right
        fixed += network.temporal, network.netwarps
    first = [Plan("semantic", 150_000 if thesis else 60_000, motion=False)] * (
        labelled and network.sees and not trained
    )
    head = network.decoder or network.up
    return [
        *first,
        Plan("joint", 100_000, fixed, rate=0.1 if thesis else 1, cost=1.2),
        Plan(
            "decoder",
            50_000 if thesis else 10_000,
            [part for part in network.children() if part is not head],
            rate=0.01 if thesis else 0.1,
            batch=12 / 8,
        ),
    ]
