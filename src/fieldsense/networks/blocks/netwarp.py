"""Features carried along the flow, and NetWarp's edge-enhanced flow (Gadde et al., 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.blocks.ssma import SSMABlock

_EPSILON = 1e-4


def warp(x: Tensor, flow: Tensor) -> Tensor:
    """`x` sampled at each cell plus its (N, 2, H, W) flow, in cells. Beyond the edge, the edge holds."""
    rows, columns = (torch.arange(side, device=x.device) for side in x.shape[2:])
    u = (2 * (columns + flow[:, 0].float() + _EPSILON) + 1) / x.shape[3] - 1
    v = (2 * (rows[:, None] + flow[:, 1].float() + _EPSILON) + 1) / x.shape[2] - 1
    return F.grid_sample(x.float(), torch.stack([u, v], dim=3), padding_mode="border", align_corners=False)


class NetWarp(nn.Module):
    """From two (N, 3, H, W) frames and their flow, all at one size, to a flow with sharper edges."""

    def __init__(self) -> None:
        super().__init__()
        self.refine = nn.Sequential(
            nn.Conv2d(8, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 2, 3, padding=1),
        )
        self.merge = nn.Conv2d(4, 2, 1, bias=False)
        with torch.no_grad():  # it starts by passing the flow on
            self.merge.weight.copy_(torch.eye(2, 4)[..., None, None])

    def forward(self, current: Tensor, previous: Tensor, flow: Tensor) -> Tensor:
        change = self.refine(torch.cat([current, warp(previous, flow), flow], dim=1))
        return self.merge(torch.cat([flow, change], dim=1))


def temporal_fusion(channels: int) -> SSMABlock:
    """SSMA of the current features and the warped ones. It starts by passing the current ones on."""
    block = SSMABlock(channels, norm=False)
    with torch.no_grad():
        for weight in (*block.gate[2].parameters(), *block.reduce.parameters()):
            weight.zero_()
        next(block.reduce.parameters())[:, :channels, 0, 0] = 2 * torch.eye(channels)
    return block
