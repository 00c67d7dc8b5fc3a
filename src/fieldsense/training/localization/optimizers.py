"""A VLocNet's optimiser, and alternating optimisation: one for each task, which take turns."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from fieldsense.networks.localization.fusion import WeightedFusion
from fieldsense.training.config import Config
from fieldsense.training.machine import Machine
from fieldsense.training.optimizers import make_optimizer

_FUSION_RATE = 0.03
"""A fusion has thousands of inputs and no batch norm. At the full rate, most of its ReLUs die."""


def optimizer_for(
    module: nn.Module, config: Config, machine: Machine, factor: float, turns: int
) -> torch.optim.Optimizer:
    """`factor` scales the configured rate."""
    if turns > 1:
        return Alternating([optimizer_for(module, config, machine, factor, 1) for _ in range(turns)])
    optimizer = make_optimizer(module, config, machine, factor)
    kernels = {one.pool.weight for one in module.modules() if isinstance(one, WeightedFusion)}
    for group in list(optimizer.param_groups):
        if slow := [weight for weight in group["params"] if weight in kernels]:
            group["params"] = [weight for weight in group["params"] if weight not in kernels]
            optimizer.add_param_group(group | {"params": slow, "peak_lr": _FUSION_RATE * group["peak_lr"]})
    return optimizer


class Alternating(torch.optim.Optimizer):
    """Each has moments of its own for the weights that they share. The loop's nth step is the nth's turn."""

    def __init__(self, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        super().__init__(optimizers[0].param_groups[0]["params"], {})
        self._optimizers, self._steps = optimizers, 0
        self._gather()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        self._steps += 1
        return self._optimizers[(self._steps - 1) % len(self._optimizers)].step(closure)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "each": [one.state_dict() for one in self._optimizers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._steps = state_dict["steps"]
        for optimizer, state in zip(self._optimizers, state_dict["each"], strict=True):
            optimizer.load_state_dict(state)
        self._gather()

    def _gather(self) -> None:
        self.param_groups = [group for one in self._optimizers for group in one.param_groups]
