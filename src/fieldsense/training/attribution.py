"""What a segmentation network relies on: Grad-CAM++, its gates, and its empirical receptive field."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from fieldsense.metrics.explanation import Attribution, Map
from fieldsense.networks.base import SegmentationNetwork, enlarge
from fieldsense.networks.blocks.ssma import SSMABlock
from fieldsense.networks.cmode import ClassGates
from fieldsense.networks.stack import Stack
from fieldsense.reports.progress import tracked
from fieldsense.sensors.spec import Reading
from fieldsense.training.segmentation.graph import normalise

PATCH = 8
"""The side of the square that is hidden, in pixels."""
_RIVALS = 8
"""A receptive field follows the scores of this many classes, the likeliest: a backward pass each."""


class Call(NamedTuple):
    inputs: tuple[Any, ...]
    output: Any


def attribute(
    network: SegmentationNetwork[Any],
    frames: Mapping[str, Reading | None],
    wanted: int,
    region: NDArray[np.bool_],
    occlusion: bool = False,
) -> Attribution:
    """Explain why the (H, W) `region` scores as it does for the class at position `wanted`.

    `frames` has an encoded frame, or None, for each of the network's sensors in order.
    """
    xs = [None if f is None else normalise(torch.tensor(f)[None]).requires_grad_() for f in frames.values()]
    used = {i: name for i, name in enumerate(frames) if xs[i] is not None}
    size = region.shape
    with torch.enable_grad(), _recording(network.requires_grad_(False)) as calls:
        logits = network(*xs)[0]
        # Only differences between logits mean anything, so the class is measured against their mean.
        score = (logits[wanted] - logits.mean(0))[torch.from_numpy(region)].mean()

    def cams(features: Tensor, widths: Sequence[int] = ()) -> list[Map]:
        """One map, or one for each run of channels."""
        (gradient,) = torch.autograd.grad(score, features, retain_graph=True, materialize_grads=True)
        parts = (tensor[0].split(list(widths) or len(tensor[0])) for tensor in (features.detach(), gradient))
        return [_to_peak(_at_size(grad_cam(*pair), size)) for pair in zip(*parts, strict=True)]

    def deepest(stream: nn.Module) -> Map:
        return cams(min(calls[stream].output, key=lambda level: level.shape[-1]))[0]

    def by_sensor(maps: Sequence[Map]) -> dict[str, Map]:
        return {name: maps[i] for i, name in used.items()}

    before, gated, after, gates, class_gates, blocks = {}, {}, None, {}, {}, {}
    if isinstance(network, Stack):
        after = deepest(network.network.streams[0])
    else:
        before = {name: deepest(network.streams[i]) for i, name in used.items()}
    for module, call in calls.items():
        if isinstance(module, ClassGates):
            class_gates = dict(zip(used.values(), call.output.detach()[0].numpy(), strict=True))
        elif isinstance(module, SSMABlock):
            gate, widths = calls[module.gate].output.detach()[0], [x.shape[1] for x in call.inputs]
            stride = _stride(gate, size)
            gates[stride] = by_sensor([_at_size(part.mean(0), size) for part in gate.split(widths)])
            blocks[stride] = module, widths
    if blocks:
        block, widths = blocks[max(blocks)]
        gated, (after,) = by_sensor(cams(calls[block.reduce].inputs[0], widths)), cams(calls[block].output)

    point = _middle(region)
    fields = occluded(network, xs, point) if occlusion else linearised(logits, xs, point)
    return Attribution(
        before=before,
        gated=gated,
        after=after,
        gates=dict(sorted(gates.items())),
        class_gates=class_gates,
        point=point,
        receptive_field={
            name: _spread(field, size) for name, field in zip(used.values(), fields, strict=True)
        },
    )


def grad_cam(features: Tensor, gradient: Tensor) -> Tensor:
    """Grad-CAM++ (Chattopadhay et al., 2018) of (C, h, w) features and a score's gradient there: (h, w).

    Its alpha has a pole where features are negative. Summing their magnitudes there removes it, and
    changes nothing after a ReLU.
    """
    rising = gradient.relu()
    alpha = 1 / (2 + features.abs().sum((1, 2), keepdim=True) * rising)
    return ((alpha * rising).sum((1, 2), keepdim=True) * features).sum(0).relu()


@torch.no_grad()
def occluded(network: nn.Module, xs: Sequence[Tensor | None], point: tuple[int, int]) -> list[Tensor]:
    """For each input given, how far the scores at `point` move as each patch in turn takes the mean colour.

    The experiment is that of Zhou et al. (2015). Each result is (H / PATCH, W / PATCH), rounded up.
    """
    column, row = point
    clean = network(*xs)[0, :, row, column]
    rivals, fields = _rivals(clean), []
    for index, x in enumerate(xs):
        if x is None:
            continue
        field, mean = torch.zeros_like(_patch_sums(x[0, :1])[0]), x.mean((2, 3), keepdim=True)
        for i, j in tracked(np.ndindex(*field.shape), field.numel(), "Hiding patches"):
            hidden = x.clone()
            hidden[..., i * PATCH : (i + 1) * PATCH, j * PATCH : (j + 1) * PATCH] = mean
            scores = network(*xs[:index], hidden, *xs[index + 1 :])[0, :, row, column]
            field[i, j] = (scores - clean)[rivals].norm()
        fields.append(field)
    return fields


def linearised(logits: Tensor, xs: Sequence[Tensor | None], point: tuple[int, int]) -> list[Tensor]:
    """`occluded` to first order, from the gradients of the (C, H, W) `logits` that `xs` gave."""
    given = [x for x in xs if x is not None]
    steps = [(x.mean((2, 3), keepdim=True) - x).detach() for x in given]
    scores, moves = logits[:, point[1], point[0]], []
    for rival in _rivals(scores):
        gradients = torch.autograd.grad(scores[rival], given, retain_graph=True, materialize_grads=True)
        moves.append([_patch_sums((g * step).sum(1))[0] for g, step in zip(gradients, steps, strict=True)])
    return [torch.stack(each).norm(dim=0) for each in zip(*moves, strict=True)]


@contextmanager
def _recording(network: nn.Module) -> Iterator[dict[nn.Module, Call]]:
    """What each module took and gave, in the order in which they finished."""
    calls: dict[nn.Module, Call] = {}

    def record(module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        calls[module] = Call(inputs, output)

    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_hook(record))
        yield calls


def _rivals(scores: Tensor) -> Tensor:
    return scores.argsort(descending=True)[:_RIVALS]


def _middle(region: NDArray[np.bool_]) -> tuple[int, int]:
    """The (x, y) that lies farthest inside."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    row, column = divmod(int(depths.argmax()), region.shape[1])
    return column, row


def _patch_sums(planes: Tensor) -> Tensor:
    return F.avg_pool2d(planes, PATCH, ceil_mode=True, divisor_override=1)


def _spread(patches: Tensor, size: Sequence[int]) -> Map:
    return patches.numpy().repeat(PATCH, 0).repeat(PATCH, 1)[: size[0], : size[1]]


def _stride(features: Tensor, size: Sequence[int]) -> int:
    """The least power of two at which the features cover the input, which they may overhang."""
    ratio = max(side / own for side, own in zip(size, features.shape[-2:], strict=True))
    return int(2 ** max(np.ceil(np.log2(ratio)), 0))


def _at_size(plane: Tensor, size: Sequence[int]) -> Map:
    return enlarge(plane[None, None], _stride(plane, size))[0, 0, : size[0], : size[1]].numpy()


def _to_peak(values: Map) -> Map:
    return values / (values.max() or np.float32(1))
