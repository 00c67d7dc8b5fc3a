"""What a network costs to run, in multiply-accumulates."""

from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from fieldsense.networks.base import SegmentationNetwork
from fieldsense.sensors.sizes import Size


def operations(network: SegmentationNetwork[Any], size: Size) -> int:
    """Those of its convolutions and matrix products, for one frame of (width, height) from every sensor."""
    return operations_by_module(network, size)[""]


@torch.no_grad()
def operations_by_module(network: SegmentationNetwork[Any], size: Size) -> dict[str, int]:
    """By the names of `named_modules`, each with its children's. The network is left in eval mode."""
    x = next(network.parameters()).new_zeros(1, 3, *size[::-1])
    with FlopCounterMode(display=False) as counter:
        network.eval()(*[x] * len(network.streams))
    counts, root = counter.get_flop_counts(), type(network).__name__
    paths = {name: f"{root}.{name}".rstrip(".") for name, _ in network.named_modules()}
    return {name: sum(counts.get(path, {}).values()) // 2 for name, path in paths.items()}
