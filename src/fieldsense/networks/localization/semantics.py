"""VLocNet++'s semantic stream: an AdapNet that takes in the previous frame and the pose stream's features."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fieldsense.networks.adapnet import AdapNet
from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.base import Supervised, one_of
from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.localization.fusion import Past, WeightedFusion, sampling_grid, warped
from fieldsense.networks.localization.streams import Stream, units_of

KINDS = {"adapnet": AdapNet, "adapnet++": AdapNetPP}
LOCATED = "res4b"
"""The unit whose features the pose stream hands to the semantic one."""


class DepthHead(nn.Module):
    """Stands in for DispNet: (N, channels, h, w) features to (N, 1, h, w) metres, at first all `usual_m`."""

    usual_m: Tensor

    def __init__(self, channels: int, inner: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            ConvBN(channels, inner), ConvBN(inner, inner, 3, rate=2), nn.Conv2d(inner, 1, 1)
        )
        for weight in self.layers[-1].parameters():
            nn.init.zeros_(weight)
        self.register_buffer("usual_m", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return self.usual_m * self.layers(x).float().clamp(-6, 6).exp()


class Seen(NamedTuple):
    supervised: list[Supervised]
    features: Tensor
    """Those that end Res4."""
    depth_m: Tensor | None


class SemanticStream(nn.Module):
    """`warp` names the units or blocks after which the previous frame's features are fused in.

    The warp's depth is estimated from the features at the first of them. With `located`, the pose stream's
    features are fused in after Res4b.
    """

    def __init__(
        self,
        kind: str,
        classes: int,
        encoder: str,
        pretrained: bool | Path,
        options: Mapping[str, Any],
        warp: Sequence[str],
        located: bool,
    ) -> None:
        super().__init__()
        self.network = one_of(KINDS, kind, "semantic")(classes, encoder, pretrained, **options)
        units = self.units()
        places = sorted(warp, key=lambda place: list(units.values()).index(units.last(place)))
        self.temporal = nn.ModuleDict({place: WeightedFusion(units.width(place)) for place in places})
        self.depth = DepthHead(units.width(places[0])) if places else None
        self.location = WeightedFusion(units.width(LOCATED)) if located else None

    def units(self) -> Stream:
        return Stream(units_of(self.network.streams[0].encoder))

    def forward(
        self, x: Tensor, past: Past, intrinsics: Tensor, motion: Tensor | None, location: Tensor | None
    ) -> Seen:
        """`intrinsics` and `motion` are as for `sampling_grid`. Without the motion, nothing is warped."""
        units, found = self.units(), dict[str, Tensor]()

        def remember(place: str, own: Tensor) -> Tensor:
            if self.depth and "depth_m" not in found:
                found["depth_m"] = self.depth(own.detach())
                if motion is not None:  # detached, or the classes' loss would bend the odometry
                    found["grid"] = sampling_grid(found["depth_m"], motion.detach(), intrinsics)
            before = past.swap(f"semantic_{place}", own)
            return self.temporal[place](own, warped(before, found["grid"]) if "grid" in found else before)

        steps: list[tuple[str, Any]] = [(place, partial(remember, place)) for place in self.temporal]
        if self.location and location is not None:
            steps.append((LOCATED, partial(self.location, other=location)))
        # Hooks leave the AdapNet as it is, so any that was trained on its own fits here.
        with ExitStack() as hooks:
            for place, step in [*steps, ("res4", partial(found.setdefault, "features"))]:
                hook = units.last(place).register_forward_hook(lambda _, __, own, step=step: step(own))
                hooks.enter_context(hook)
            return Seen(self.network.supervised(x), found["features"], found.get("depth_m"))

    def share(self, place: str, unit: nn.Module) -> None:
        """Use another stream's convolutions in one unit. Its batch norms stay apart, as the inputs differ."""
        convolutions = {id(conv): conv for conv in unit.modules() if isinstance(conv, nn.Conv2d)}
        own = self.units()[place]
        for name, child in copy.deepcopy(unit, convolutions).named_children():
            setattr(own, name, child)
        own.register_state_dict_post_hook(_untie)


def _untie(_: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
    """safetensors refuses tensors that share their memory."""
    state.update({key: x.clone() for key, x in state.items() if key.startswith(prefix)})
