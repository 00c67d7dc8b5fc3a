"""Choosing the channels to remove: across the whole network, those worth least for their operations."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fieldsense.training.pruning.wiring import Wiring

MULTIPLE = 16
"""Engines work on this many channels at once, so a width between two multiples costs the higher."""


class Costs:
    """The network's operations for any widths of the wiring's groups.

    `counts` has those of each module before any cut, and `total` those of the network.
    """

    def __init__(self, wiring: Wiring, counts: Mapping[nn.Module, int], total: int) -> None:
        self.groups, self.total = wiring.groups, total
        self.full = np.array([len(group) for group in wiring.groups], int)
        layers = [layer for layer in wiring.outputs if counts[layer]]
        firsts = torch.tensor([group[0] for group in wiring.groups], dtype=torch.long)[:, None]
        one = torch.tensor([-1])  # a depthwise filter reads one channel, however many there are
        sides = [[side.get(layer, one) for layer in layers] for side in (wiring.inputs, wiring.outputs)]
        # For inputs and for outputs: what share of each layer's is one channel of each group.
        self._shares = [
            np.array([(own == firsts).double().mean(1).numpy() for own in side]) for side in sides
        ]
        self._counts = np.array([counts[layer] for layer in layers])

    def at(self, widths: NDArray[np.int64]) -> NDArray[np.float64]:
        """`widths` is (..., groups)."""
        read, written = (1 - (self.full - widths) @ shares.T for shares in self._shares)
        return self.total - (1 - read * written) @ self._counts

    @property
    def least(self) -> float:
        return float(self.at(np.minimum(self.full, MULTIPLE)))


def select(costs: Costs, alive: Tensor, scores: Tensor, budget: float, by_layer: bool) -> Tensor:
    """What stays alive within `budget` operations. `by_layer` gives each group's scores an L2 norm of 1.

    Groups lose their weakest channels a block at a time, down to the next multiple. A block's worth is
    the sum of its squared scores, which is how independent changes in the loss add up.
    """
    ranked, worths = [], []
    for group in costs.groups:
        present = group[alive[group]]
        squares, order = scores[present].double().square().sort(descending=True, stable=True)
        ranked.append(present[order])
        worths.append((squares / squares.sum().clamp(min=1e-30) if by_layer else squares).numpy())
    widths = np.array([len(channels) for channels in ranked])
    while (now := costs.at(widths)) > budget:
        lower = np.where(widths > MULTIPLE, (widths - 1) // MULTIPLE * MULTIPLE, widths)
        saved = now - costs.at(widths - np.diag(widths - lower))
        lost = np.array(
            [worth[low:high].sum() for worth, low, high in zip(worths, lower, widths, strict=True)]
        )
        best = min(np.flatnonzero(saved >= 0.5), key=lambda i: lost[i] / saved[i])
        widths[best] = lower[best]
    alive = alive.clone()
    for channels, width in zip(ranked, widths, strict=True):
        alive[channels[width:]] = False
    return alive
