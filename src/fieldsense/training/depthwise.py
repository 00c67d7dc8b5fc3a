"""Quick gradients for depthwise convolutions on CPUs.

PyTorch has fast kernels for their forward pass, but for strided, dilated or 5x5 ones the backward pass
takes up to a hundred times as long. Both gradients can be written as forward passes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, conv: nn.Conv2d) -> Tensor:
        context.save_for_backward(x, weight)
        context.conv = conv
        return F.conv2d(x, weight, None, conv.stride, conv.padding, conv.dilation, conv.groups)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), conv = context.saved_tensors, context.conv
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        for_x, for_weight, _ = context.needs_input_grad
        return (
            _input_gradient(gradient, x, weight, conv) if for_x else None,
            _weight_gradient(gradient, x, weight, conv) if for_weight else None,
            None,
        )


def _input_gradient(gradient: Tensor, x: Tensor, weight: Tensor, conv: nn.Conv2d) -> Tensor:
    """The mirrored kernel over the gradient, with zeros where the stride skipped."""
    if conv.stride != (1, 1):
        spread = torch.zeros_like(x)
        spread[:, :, :: conv.stride[0], :: conv.stride[1]] = gradient
        gradient = spread
    return F.conv2d(gradient, weight.flip(2, 3), None, 1, conv.padding, conv.dilation, conv.groups)


def _weight_gradient(gradient: Tensor, x: Tensor, weight: Tensor, conv: nn.Conv2d) -> Tensor:
    """Each plane of the input, convolved with its plane of the gradient."""
    if conv.kernel_size == (3, 3) and conv.dilation == (1, 1):  # the one case with a fast kernel
        return conv2d_weight(x, weight.shape, gradient, conv.stride, conv.padding, 1, conv.groups)
    batch, channels, height, width = x.shape
    planes = x.permute(2, 3, 0, 1).reshape(1, height, width, batch * channels).permute(0, 3, 1, 2)
    kernels = gradient.reshape(batch * channels, 1, *gradient.shape[2:])
    sums = F.conv2d(planes, kernels, None, conv.dilation, conv.padding, conv.stride, batch * channels)
    sums = sums[0, :, : weight.shape[2], : weight.shape[3]]
    return sums.reshape(batch, channels, 1, *weight.shape[2:]).sum(0)


def _forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    return _Depthwise.apply(x.to(dtype), conv.weight.to(dtype), conv)


def _suits(module: nn.Module) -> bool:
    return (
        type(module) is nn.Conv2d
        and 1 < module.groups == module.in_channels == module.out_channels
        and module.bias is None
        and module.padding_mode == "zeros"
        and module.padding
        == tuple(d * (k - 1) / 2 for d, k in zip(module.dilation, module.kernel_size, strict=True))
    )


@contextmanager
def quick_depthwise(network: nn.Module) -> Iterator[None]:
    """Within this block, the network's size-preserving depthwise convolutions use the quick gradients."""
    convs: list[Any] = [module for module in network.modules() if _suits(module)]
    for conv in convs:
        conv.forward = partial(_forward, conv)
    try:
        yield
    finally:
        for conv in convs:
            del conv.forward
