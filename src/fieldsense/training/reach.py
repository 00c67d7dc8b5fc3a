"""Atrous taps that training never reached.

On a crop narrower than its rate, a convolution's outer taps see only padding and keep their starting
weights. On a whole frame they would add noise that the layers after them have never met.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

Extents = dict[nn.Conv2d, tuple[int, int]]
"""The largest (height, width) that each convolution has trained on."""


@torch.no_grad()
def note_extents(
    seen: Extents, network: nn.Module, frozen: Iterable[nn.Module], run: Callable[[], object]
) -> None:
    """`run` takes a training crop through the network."""

    def note(conv: nn.Conv2d, given: tuple[Tensor]) -> None:
        height, width = seen.get(conv, (0, 0))
        seen[conv] = max(height, given[0].shape[2]), max(width, given[0].shape[3])

    fixed = {module for part in frozen for module in part.modules()}
    with ExitStack() as hooks:
        for conv in network.eval().modules():
            if isinstance(conv, nn.Conv2d) and max(conv.dilation) > 1 and conv not in fixed:
                hooks.enter_context(conv.register_forward_pre_hook(note))
        run()


@torch.no_grad()
def silence_unreached(seen: Extents) -> None:
    for conv, extent in seen.items():
        rows, columns = (
            (torch.arange(kernel) - kernel // 2).abs() * rate < length
            for kernel, rate, length in zip(conv.kernel_size, conv.dilation, extent, strict=True)
        )
        conv.weight *= rows[:, None] & columns
