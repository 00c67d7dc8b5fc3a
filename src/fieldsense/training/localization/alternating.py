"""Alternating optimisation: an optimiser for each task, which take turns."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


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
