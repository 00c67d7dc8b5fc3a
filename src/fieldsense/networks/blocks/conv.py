"""Convolutions with their batch norm: plain, globally pooled and transposed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvBN(nn.Sequential):
    """A padded convolution, batch norm and, unless `relu` is false, ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        rate: int = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = rate * (kernel // 2)
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, rate, groups, bias=False)
        self.norm = nn.BatchNorm2d(out_channels)
        self.act = nn.ReLU(inplace=True) if relu else nn.Identity()


class PooledBatchNorm(nn.BatchNorm2d):
    """Batch norm for (N, C, 1, 1) features. A batch of one has no variance, so it uses the running one."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.shape[0] == 1:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class PooledConvBN(nn.Sequential):
    """Global average, 1x1 convolution, batch norm and ReLU: (N, in, H, W) to (N, out, 1, 1)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.conv = nn.Conv2d(in_channels, out_channels, 1, bias=False)
        self.norm = PooledBatchNorm(out_channels)
        self.act = nn.ReLU(inplace=True)


class UpConvBN(nn.Sequential):
    """A transposed convolution and batch norm: (N, channels, H, W) to (N, out, factor * H, factor * W)."""

    def __init__(self, channels: int, factor: int, out: int | None = None) -> None:
        super().__init__()
        self.conv = bilinear(channels, out or channels, factor)
        self.norm = nn.BatchNorm2d(out or channels)


def bilinear(channels: int, out: int, factor: int) -> nn.ConvTranspose2d:
    """A transposed convolution by an even `factor`, which starts as bilinear interpolation.

    A random kernel would spend the first steps unlearning its checkerboard. Where the widths differ, the
    narrower side's channels are paired with the other's in rotation.
    """
    conv = nn.ConvTranspose2d(channels, out, 2 * factor, factor, factor // 2, bias=False)
    rows, columns = (torch.arange(n) % min(channels, out) for n in (channels, out))
    ramp = 1 - (torch.arange(2 * factor) + 0.5 - factor).abs() / factor
    with torch.no_grad():
        conv.weight.copy_((rows[:, None] == columns)[..., None, None] * ramp.outer(ramp))
    return conv


def he_start(network: nn.Module) -> None:
    """Start every convolution outside an `encoder` afresh, as He et al. (2015) do."""
    for name, conv in network.named_modules():
        if isinstance(conv, nn.Conv2d | nn.ConvTranspose2d) and "encoder" not in name.split("."):
            nn.init.kaiming_normal_(conv.weight)
