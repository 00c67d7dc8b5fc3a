"""Which channels must go together, found by following each one through a run of the network."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from fieldsense.training.pruning.layers import Spread, channelwise, output_axis, resizable

FIXED = 0
"""The number of every channel that has to stay."""

# Functions that treat each channel on its own. Whatever any other function touches is fixed.
_CHANNELWISE = {
    *("relu", "relu6", "leaky_relu", "silu", "gelu", "hardswish", "hardsigmoid", "hardtanh", "sigmoid"),
    *("add", "sub", "mul", "div", "maximum", "minimum", "clamp", "dropout", "dropout2d"),
    *("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "mean", "interpolate", "pad", "getitem"),
    *("expand", "expand_as", "zeros_like", "contiguous", "clone", "detach", "float", "to"),
}


@dataclass(frozen=True)
class Wiring:
    """Channels by number. Two that are added, multiplied, or read by the same weights have the same one.

    Attributes:
        inputs: What each layer reads, for those that have weights or places for their inputs.
        outputs: What each layer writes.
        groups: The channels that can go, by the layers that they pass through.
        count: One more than the highest number.
        branch_ends: The layers whose output has a shortcut added to it.
    """

    inputs: dict[nn.Module, Tensor]
    outputs: dict[nn.Module, Tensor]
    groups: list[Tensor]
    count: int
    branch_ends: list[nn.Module]


def trace(network: nn.Module, run: Callable[[], Any], fixed: Collection[tuple[str, int]] = ()) -> Wiring:
    """`run` takes every path through the network, and returns all that they give.

    `fixed` has the name and axis of each tensor that must keep its length, beyond the inputs and outputs.
    """
    tracer = _Tracer()
    with ExitStack() as stack, torch.no_grad():
        for layer in filter(resizable, network.eval().modules()):
            stack.enter_context(layer.register_forward_pre_hook(tracer.enter))
            stack.enter_context(layer.register_forward_hook(tracer.leave, prepend=True))
        with tracer:
            answers = run()
    tracer.fix(answers)
    for path, layer in network.named_modules():
        for side, axis in (tracer.outputs, output_axis(layer)), (tracer.inputs, 1 - output_axis(layer)):
            if (f"{path}.weight", axis) in fixed:
                tracer.join(side.get(layer, ()))
    return tracer.wiring()


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[nn.Module, list[int]] = {}
        self.outputs: dict[nn.Module, list[int]] = {}
        self._parents = [FIXED]
        self._channels, self._makers = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        self._ends: list[nn.Module] = []
        self._inside = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name = func.__name__.strip("_")
        if not self._inside and (name == "setitem" or list(_tensors(result))):
            self._follow(name, list(_tensors([args, kwargs])), result)
        return result

    def enter(self, *_: Any) -> None:
        self._inside = True

    def leave(self, layer: nn.Module, given: tuple[Tensor], result: Tensor) -> None:
        read = self._of(given[0])
        if channelwise(layer):
            written = self.outputs.setdefault(layer, read)
            self.join(written, read)
        else:
            self.join(self.inputs.setdefault(layer, read), read)
            if isinstance(layer, Spread):
                written = [FIXED] * result.shape[1]
            else:
                written = self.outputs[layer] = self.outputs.get(layer) or self._new(result.shape[1])
        self._channels[result], self._makers[result], self._inside = written, layer, False

    def fix(self, values: Any) -> None:
        for x in _tensors(values):
            self.join(self._channels.get(x, ()))

    def join(self, these: Sequence[int], those: Sequence[int] | None = None) -> None:
        """Make each of `these` one with its like in `those`, or else fix it."""
        for pair in zip(these, those or [FIXED] * len(these), strict=True):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low

    def wiring(self) -> Wiring:
        inputs, outputs = (
            {layer: [self._root(channel) for channel in channels] for layer, channels in side.items()}
            for side in (self.inputs, self.outputs)
        )
        uses, groups = defaultdict(list), defaultdict(list)
        for place, channels in enumerate([*inputs.values(), *outputs.values()]):
            for channel in filter(None, channels):
                uses[channel].append(place)
        for channel, places in uses.items():
            groups[tuple(places)].append(channel)
        return Wiring(
            {layer: torch.tensor(channels) for layer, channels in inputs.items()},
            {layer: torch.tensor(channels) for layer, channels in outputs.items()},
            list(map(torch.tensor, groups.values())),
            len(self._parents),
            [layer for layer in dict.fromkeys(self._ends) if any(outputs.get(layer, ()))],
        )

    def _follow(self, name: str, given: list[Tensor], result: Any) -> None:
        wide = [x for x in given if x.numel() > 1 and not (x.ndim == 4 and x.shape[1] == 1)]
        planes = isinstance(result, Tensor) and all(x.ndim == 4 for x in (result, *given) if x.numel() > 1)
        if planes and name == "cat" and sum(x.shape[1] for x in given) == result.shape[1]:
            self._channels[result] = [channel for x in given for channel in self._of(x)]
        elif planes and name in _CHANNELWISE and {x.shape[1] for x in wide} == {*result.shape[1:2]} != set():
            first, *others = map(self._of, wide)
            for other in others:
                self.join(first, other)
            self._channels[result] = first
            if others and (maker := self._makers.pop(wide[0], None)) is not None and name == "add":
                self._ends.append(maker)
        else:
            self.fix(given)

    def _of(self, x: Tensor) -> list[int]:
        return self._channels.get(x) or [FIXED] * x.shape[1]

    def _new(self, count: int) -> list[int]:
        self._parents += (channels := list(range(len(self._parents), len(self._parents) + count)))
        return channels

    def _root(self, channel: int) -> int:
        while channel != self._parents[channel]:
            channel = self._parents[channel]
        return channel


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
