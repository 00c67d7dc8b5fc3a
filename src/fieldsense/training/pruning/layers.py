"""The layers whose widths can change, and changing them."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Conv = nn.Conv2d | nn.ConvTranspose2d
_BUFFERS = {"running_mean", "running_var", "num_batches_tracked", "spread.places"}


class Spread(nn.Module):
    """Returns a narrowed branch's channels to their places in its shortcut, with zeros between.

    `places` has, for each channel of the shortcut, the branch's channel or else the branch's width.
    """

    places: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("places", torch.arange(width))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training and x.shape[1] == len(self.places):
            return x
        return F.pad(x, (0, 0, 0, 0, 0, 1))[:, self.places]


def add_spread(layer: nn.Module, width: int | None = None) -> None:
    """Let `layer` lose outputs on its own. The names of its weights stay as they are."""
    spread = layer.spread = Spread(width or layer.get_parameter("weight").shape[output_axis(layer)])
    layer.register_forward_hook(lambda _, __, output: spread(output))


def resizable(layer: nn.Module) -> bool:
    own = {name for name, _ in layer.named_parameters(recurse=False)}
    plain = "weight" in own and own <= {"weight", "bias"} and {*dict(layer.named_buffers())} <= _BUFFERS
    return isinstance(layer, Spread) or (plain and (mixes(layer) or channelwise(layer)))


def mixes(layer: nn.Module) -> bool:
    return isinstance(layer, Conv) and layer.groups == 1


def channelwise(layer: nn.Module) -> bool:
    depthwise = isinstance(layer, Conv) and 1 < layer.groups == layer.in_channels == layer.out_channels
    return depthwise or isinstance(layer, nn.BatchNorm2d)


def output_axis(layer: nn.Module) -> int:
    """Of its weight. A layer that `mixes` has its inputs along the other of the first two."""
    return int(isinstance(layer, nn.ConvTranspose2d) and mixes(layer))


def keep_inputs(layer: nn.Module, kept: Tensor) -> None:
    """`kept` has a truth value for each input of a `Spread`, or of a layer that `mixes`."""
    if isinstance(layer, Spread):
        width = kept.sum(0, keepdim=True)
        moved = torch.cat([torch.where(kept, kept.cumsum(0) - 1, width), width])
        layer.places = moved.to(layer.places.device)[layer.places]
    else:
        weight = layer.get_parameter("weight")
        _replace(layer, {"weight": _taken(weight, 1 - output_axis(layer), kept)})


def keep_outputs(layer: nn.Module, kept: Tensor) -> None:
    axes = {"weight": output_axis(layer)}
    _replace(layer, {name: _taken(x, axes.get(name, 0), kept) for name, x in _tensors(layer).items()})


def fit_shapes(network: nn.Module, shapes: Mapping[str, Sequence[int]]) -> None:
    """Narrow a network as built, so that it can load a pruned state of these shapes."""
    for path, layer in list(network.named_modules()):
        if places := shapes.get(f"{path}.spread.places"):
            add_spread(layer, places[0])
        if resizable(layer) and (tensors := _tensors(layer)):
            _replace(layer, {n: x[tuple(map(slice, shapes[f"{path}.{n}"]))] for n, x in tensors.items()})


def _tensors(layer: nn.Module) -> dict[str, Tensor]:
    names = "weight", "bias", "running_mean", "running_var"
    return {name: x for name in names if (x := getattr(layer, name, None)) is not None}


def _taken(x: Tensor, axis: int, kept: Tensor) -> Tensor:
    return x.index_select(axis, kept.nonzero()[:, 0].to(x.device))


def _replace(layer: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    depthwise = channelwise(layer)
    for name, x in tensors.items():
        learnt = isinstance(getattr(layer, name), nn.Parameter)
        setattr(layer, name, nn.Parameter(x.detach().clone()) if learnt else x.clone())
    shape, axis = tensors["weight"].shape, output_axis(layer)
    if isinstance(layer, nn.BatchNorm2d):
        layer.num_features = shape[0]
    elif isinstance(layer, Conv) and depthwise:
        layer.in_channels = layer.out_channels = layer.groups = shape[0]
    elif isinstance(layer, Conv):
        layer.in_channels, layer.out_channels = shape[1 - axis], shape[axis]
