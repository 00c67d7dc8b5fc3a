"""Poses as (N, 7) tensors, a position and a quaternion in xyzw, and the layers that regress them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

IDENTITY = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0


def conjugate(q: Tensor) -> Tensor:
    return torch.cat([-q[:, :3], q[:, 3:]], dim=1)


def product(a: Tensor, b: Tensor) -> Tensor:
    u, s, v, t = a[:, :3], a[:, 3:], b[:, :3], b[:, 3:]
    return torch.cat([s * v + t * u + torch.cross(u, v, dim=1), s * t - (u * v).sum(1, keepdim=True)], dim=1)


def rotation(q: Tensor) -> Tensor:
    """(N, 3, 3), of (N, 4) unit quaternions."""
    x, y, z, w = q.unbind(1)
    rows = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(rows, dim=1).view(-1, 3, 3)


def normalised(pose: Tensor) -> Tensor:
    return torch.cat([pose[:, :3], F.normalize(pose[:, 3:], dim=1)], dim=1)


def relative(previous: Tensor, current: Tensor) -> Tensor:
    """`previous_from_current`, of two camera-to-world poses."""
    step = (rotation(previous[:, 3:]) * (current - previous)[:, :3, None]).sum(1)
    return torch.cat([step, product(conjugate(previous[:, 3:]), current[:, 3:])], dim=1)


class PoseHead(nn.Module):
    """Global average, fc1, and fc2 and fc3 as one layer: (N, channels, H, W) to (N, 7), not normalised.

    It regresses in units of `spread` about `mean`, so that one learning rate suits a desk and a town.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, hidden: int = 1024, dropout: float = 0.2, elu: bool = True) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(channels, hidden), nn.ELU() if elu else nn.ReLU())
        self.dropout, self.out = nn.Dropout(dropout), nn.Linear(hidden, 7)
        nn.init.zeros_(self.out.bias)
        self.register_buffer("mean", torch.tensor(IDENTITY))
        self.register_buffer("spread", torch.ones(7))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # 16 bits would round to centimetres
            # With three axes the layers export as MatMul, which int8 leaves in floats.
            hidden = self.dropout(self.hidden(x.float().mean((2, 3))[:, None]))
            weight, bias = self.out.weight * self.spread[:, None], self.out.bias * self.spread + self.mean
            return F.linear(hidden, weight, bias)[:, 0]

    def fit(self, poses: Tensor) -> None:
        """Take `mean` and `spread` from the (N, 7) poses that it is to learn."""
        q = poses[:, 3:]
        middle = torch.linalg.eigh(q.T @ q).eigenvectors[:, -1]
        self.mean.copy_(torch.cat([poses[:, :3].mean(0), middle * middle[3].sign().add(0.5).sign()]))
        offsets = self.standard(poses) * self.spread
        for part in slice(3), slice(3, 7):
            self.spread[part] = offsets[:, part].square().mean().sqrt().clamp(min=1e-3)

    def standard(self, pose: Tensor) -> Tensor:
        """In the head's own units, with the quaternion on the side of the mean."""
        q = pose[:, 3:]
        q = torch.where((q * self.mean[3:]).sum(1, keepdim=True) < 0, -q, q)
        return (torch.cat([pose[:, :3], q], dim=1) - self.mean) / self.spread
