"""The weighted fusion layer, and the ways in which a previous frame reaches the current one."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.localization.poses import normalised, rotation

_NEAREST = 1e-3


class WeightedFusion(nn.Module):
    """Eq. 7.15: a weight for each channel of two maps, then a 1x1 convolution over both, and ReLU.

    It starts by passing the first map on. Unless `weighted`, it only concatenates and projects.
    """

    def __init__(self, channels: int, other: int | None = None, weighted: bool = True) -> None:
        super().__init__()
        other = other or channels
        self.weights = nn.Parameter(torch.ones(channels + other, 1, 1)) if weighted else None
        self.pool = nn.Conv2d(channels + other, channels, 1)
        self.pool.load_state_dict({"weight": self._identity, "bias": torch.zeros(channels)})

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        both = torch.cat([own, other.to(own.dtype)], dim=1)
        if torch.onnx.is_in_onnx_export():
            # The same sum, but export folds the weights away, and the identity is added apart from the
            # kernel: beside its ones, 8 bits would round all that was learnt to zero.
            kernel = self.pool.weight if self.weights is None else self.pool.weight * self.weights
            pooled = own + F.conv2d(both, kernel - self._identity, self.pool.bias)
        else:
            pooled = self.pool(both if self.weights is None else both * self.weights.to(both.dtype))
        return pooled if self.weights is None else pooled.relu()

    @property
    def _identity(self) -> Tensor:
        return torch.eye(self.pool.out_channels, self.pool.in_channels)[..., None, None]


class Past:
    """What the network computed for the previous frames. A frame that has none stands in for its own.

    In a stream, `memory` is that of the last `Answer`, and counts only where `known`. In training, each
    frame's previous one is in the same batch, at its place in `partners`. It `follows` that one, unless the
    camera was carried off.
    """

    def __init__(
        self,
        memory: Mapping[str, Tensor] | None = None,
        known: Tensor | None = None,
        partners: Tensor | None = None,
        follows: Tensor | None = None,
    ) -> None:
        self._follows = follows
        self._memory, self._known, self._partners = memory or {}, known, partners
        self.kept: dict[str, Tensor] = {}

    def swap_near(self, name: str, now: Tensor) -> Tensor:
        """For the odometry, whose training skips unrelated frames: they would swamp its batch statistics."""
        before = self.swap(name, now)
        return before if self._follows is None else torch.where(self._follows.view(-1, 1, 1, 1), before, now)

    def swap(self, name: str, now: Tensor) -> Tensor:
        """Keep this frame's tensor for the next, and give the previous frame's."""
        self.kept[name] = now
        if name not in self._memory:
            return now if self._partners is None else now[self._partners]
        if self._known is None:
            return self._memory[name]
        return torch.where(self._known.view(-1, *[1] * (now.ndim - 1)), self._memory[name], now)


def rays(like: Tensor, intrinsics: Tensor) -> Tensor:
    """(3, h, w): the point that each cell of an (N, C, h, w) map shows at a depth of 1.

    The frame spans -1 to 1, and `intrinsics` are fx, fy, cx and cy in those units.
    """
    fx, fy, cx, cy = intrinsics.unbind()
    v, u = ((2 * torch.arange(n, device=like.device) + 1) / n - 1 for n in like.shape[2:])
    across, down = torch.meshgrid((u - cx) / fx, (v - cy) / fy, indexing="xy")
    return torch.stack([across, down, torch.ones_like(down)])


def sampling_grid(depth_m: Tensor, previous_from_current: Tensor, intrinsics: Tensor) -> Tensor:
    """Eq. 7.14: where each cell of an (N, 1, h, w) depth map lay in the previous frame, as (N, 2, h, w)."""
    fx, fy, cx, cy = intrinsics.unbind()
    points = rays(depth_m, intrinsics) * depth_m.float()
    motion = normalised(previous_from_current)
    with torch.autocast(depth_m.device.type, enabled=False):
        moved = rotation(motion[:, 3:]) @ points.flatten(2) + motion[:, :3, None]
    x, y, z = moved.view_as(points).unbind(1)
    z = z.clamp(min=_NEAREST)
    return torch.stack([fx * x / z + cx, fy * y / z + cy], dim=1)


def warped(x: Tensor, grid: Tensor) -> Tensor:
    """`x` sampled on a `sampling_grid`, brought to its size. Beyond the edge, the edge holds."""
    grid = F.interpolate(grid, x.shape[2:], mode="bilinear").permute(0, 2, 3, 1)
    return F.grid_sample(x.float(), grid, padding_mode="border", align_corners=False)
