"""The channels that a network still has: what they are worth, and taking some away."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.training.pruning.layers import keep_inputs, keep_outputs, mixes, output_axis
from fieldsense.training.pruning.wiring import FIXED, Wiring

_PIXELS = 4096
"""How many a layer's statistics take from one call, roughly."""


class Channels(nn.Module):
    """A network with the state of its pruning. Loading a later state repeats the cuts.

    `alive` and `taylor` have an entry for each of the wiring's numbers.
    """

    alive: Tensor
    taylor: Tensor

    def __init__(self, network: nn.Module, wiring: Wiring) -> None:
        super().__init__()
        self.network, self.wiring = network, wiring
        self.register_buffer("alive", torch.ones(wiring.count, dtype=torch.bool))
        self.register_buffer("taylor", torch.zeros(wiring.count))
        self._changes: list[tuple[Tensor, Tensor]] = []
        self.register_load_state_dict_pre_hook(_catch_up)

    def keep(self, alive: Tensor) -> None:
        """Shrink every tensor to the channels that are `alive`."""
        for side, shrink in (self.wiring.inputs, keep_inputs), (self.wiring.outputs, keep_outputs):
            for layer, channels in side.items():
                if not (kept := alive[self._present(channels).cpu()]).all():
                    shrink(layer, kept)
        self.alive.copy_(alive)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """A loss computed within this block measures the channels when it is differentiated."""

        def watch(layer: nn.Module, given: tuple[Tensor]) -> Tensor | None:
            channels, x = self._present(self.wiring.inputs[layer]), given[0].detach()
            if not given[0].requires_grad:
                return None
            own = given[0].view_as(x)  # so that the gradient is this layer's alone
            own.register_hook(lambda slope: self._changes.append((channels, (slope * x).sum((2, 3)))))
            return own

        self._changes.clear()
        with ExitStack() as hooks:
            for layer in self.wiring.inputs:
                hooks.enter_context(layer.register_forward_pre_hook(watch))
            yield

    def tally(self) -> None:
        """Add the step's Taylor scores: how far each sample's loss would move without each channel.

        Every step counts the same, whatever its loss and the scale that mixed precision gave it.
        """
        if self._changes:
            moves = self.taylor.new_zeros(len(self._changes[0][1]), len(self.taylor))
            for channels, change in self._changes:
                moves.index_add_(1, channels, change.float())
            moves[:, FIXED] = 0
            self.taylor += (moves.abs().sum(0) / moves.abs().sum()).nan_to_num()
            self._changes.clear()

    def l1(self) -> Tensor:
        """The L1 norm of the filters that write each channel."""
        norms = torch.zeros_like(self.taylor)
        for layer in filter(mixes, self.wiring.outputs):
            filters = layer.get_parameter("weight").detach().movedim(output_axis(layer), 0)
            norms.index_add_(0, self._present(self.wiring.outputs[layer]), filters.abs().sum((1, 2, 3)))
        return norms

    @torch.no_grad()
    def hand_over(self, alive: Tensor, run: Callable[[], object]) -> None:
        """Before a cut, let each convolution read the least-squares estimate of the inputs that will go.

        The estimate is from those that stay, as `run` shows them. Much of a channel is usually in others.
        """
        kept = {
            layer: stays.to(self.alive.device)
            for layer in filter(mixes, self.wiring.inputs)
            if not (stays := alive[self._present(self.wiring.inputs[layer]).cpu()]).all()
        }
        moments: dict[nn.Module, Any] = dict.fromkeys(kept, 0)
        counts, rng = dict.fromkeys(kept, 0), torch.Generator().manual_seed(0)

        def note(layer: nn.Module, given: tuple[Tensor]) -> None:
            rows = given[0].permute(0, 2, 3, 1).flatten(0, 2)
            rows = rows[torch.randperm(len(rows), generator=rng)[:_PIXELS]].float()
            with torch.autocast(rows.device.type, enabled=False):
                moments[layer] += rows.T @ rows
            counts[layer] += len(rows)

        with ExitStack() as hooks:
            for layer in kept:
                hooks.enter_context(layer.register_forward_pre_hook(note))
            run()
        for layer, stays in kept.items():
            if counts[layer]:
                weight = layer.get_parameter("weight").movedim(1 - output_axis(layer), 0)
                estimate = _regression(moments[layer].double(), stays, counts[layer]).float()
                weight[stays] += torch.tensordot(estimate, weight[~stays], 1)

    def _present(self, channels: Tensor) -> Tensor:
        channels = channels.to(self.alive.device)
        return channels[self.alive[channels]]


def _catch_up(channels: Channels, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    channels.keep(state[f"{prefix}alive"])


def _regression(moments: Tensor, known: Tensor, samples: int) -> Tensor:
    """(known, unknown) coefficients, damped the more, the fewer samples there are for each."""
    among, across = moments[known][:, known], moments[known][:, ~known]
    power = among.diagonal()
    damping = power * 0.1 * len(power) / samples + 1e-3 * power.mean() + 1e-12
    return torch.linalg.solve(among + damping.diag(), across)
