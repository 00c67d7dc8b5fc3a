"""SMSnet and SMSnet++ (Valada's thesis, section 6.2), and the variants between them (section 6.4.4)."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.formats.flow import LEVELS_PER_PX
from fieldsense.networks.adapnet import AdapNet
from fieldsense.networks.adapnet_pp import CHANNELS, DEFAULT_ENCODER, AdapNetPP
from fieldsense.networks.base import Supervised, crop, enlarge, one_of, pad
from fieldsense.networks.blocks.conv import ConvBN, UpConvBN
from fieldsense.networks.blocks.decoder import LOGIT_SCALE, Decoder, Features
from fieldsense.networks.blocks.netwarp import NetWarp, temporal_fusion, warp
from fieldsense.networks.blocks.residual import ResidualUnit, activation
from fieldsense.networks.blocks.ssma import SSMABlock
from fieldsense.networks.motion.base import Answers, MotionNetwork, length
from fieldsense.sensors.motion.cues import FLOW, RESIDUAL

Unit = tuple[int, int, int, tuple[int, ...]]
"""The inner and outer width, the stride and the rates."""

_RES2: list[Unit] = [(64, 256, 1, (1,))] * 3
_RES3: list[Unit] = [(128, 512, 2, (1,)), *[(128, 512, 1, (1,))] * 3]
_RES4: list[Unit] = [(256, 1024, 2, (1,)), *[(256, 1024, 1, (1,))] * 5]
FLOW_STREAMS: dict[str, list[Unit]] = {
    "F1": [],
    "F2": _RES2,
    "F3": _RES2 + _RES3,
    "F4": _RES2 + _RES3[:2] + _RES3[:1],
    "F5": _RES2 + _RES3[:2] + _RES4,
}
_JOINING: list[Unit] = [(128, 512, 1, (2,))] * 3
_FUSING: list[Unit] = [*((256, 1024, 1, (2, rate)) for rate in (2, 4, 8)), *[(512, 2048, 1, (4, 16))] * 2]
_SEMANTIC = {"adapnet": AdapNet, "adapnet++": AdapNetPP}
_STRIDES = {"res3": 8, "res4": 16, "easpp": 16}
_SKIP = 24

PLUS_PLUS: dict[str, Any] = {
    "semantic": "adapnet++",
    "preactivation": True,
    "flow_levels": "floats",
    "warp": ("easpp",),
    "fusion": "ssma",
    "decoder": "adapnet++",
}


class SMSnet(MotionNetwork):
    """A stream for flow, one for semantics, and a fusion of the two. `PLUS_PLUS` makes it SMSnet++.

    Args:
        semantic: "adapnet", "adapnet++", or None for flow alone.
        semantic_options: That network's own, beside its `encoder`.
        flow_levels: The flow scaled to 0..255 as "bytes" or as "floats", or left in "pixels".
        flow_stream: "F1" to "F5" of the thesis's Table 6.8.
        warp: Where the previous frame's features are fused in: any of "res3", "res4" and "easpp".
        edges: Whether NetWarp enhances the flow that warps them.
        fusion: "concatenate" or "ssma".
        decoder: "plain" for one transposed convolution, or "adapnet++", which may have `skips`.
        narrow: Divides the widths of the flow and fusion streams.
    """

    def __init__(
        self,
        classes: int = 0,
        *,
        pretrained: bool | Path = False,
        encoder: str = DEFAULT_ENCODER,
        semantic: str | None = "adapnet",
        semantic_options: dict[str, Any] | None = None,
        preactivation: bool = False,
        flow_levels: str = "bytes",
        flow_stream: str = "F4",
        warp: Sequence[str] = (),
        edges: bool = True,
        fusion: str = "concatenate",
        decoder: str = "plain",
        skips: bool = True,
        dropout: float = 0.5,
        narrow: int = 1,
    ) -> None:
        own = {
            key: x for key, x in locals().items() if key not in ("self", "classes", "pretrained", "__class__")
        }
        super().__init__()
        self.options = own | {"warp": [stage for stage in _STRIDES if stage in warp and semantic]}
        for stage in warp:
            one_of(_STRIDES, stage, "warp")
        one_of(dict.fromkeys(["bytes", "floats", "pixels"]), flow_levels, "flow_levels")
        self.sees, self.semantic, given = bool(semantic), None, [0, 0, 0]
        if semantic:
            kind = one_of(_SEMANTIC, semantic, "semantic")
            network = kind(classes or 1, encoder, pretrained, **semantic_options or {})
            self.options["semantic_options"] = {k: x for k, x in network.options.items() if k != "encoder"}
            if classes:
                self.semantic = network
            else:
                self.appearance = network.streams[0]
            given = self._build_warps(edges)

        units = partial(_units, preactivation=preactivation, narrow=narrow)
        stream = one_of(FLOW_STREAMS, flow_stream, "flow_stream")
        residuals, width = units(64 // narrow, stream)
        left = 4 // 2 ** sum(stride == 2 for _, _, stride, _ in stream)
        self.flow = nn.Sequential(ConvBN(3, 64 // narrow, 7, stride=2), nn.MaxPool2d(3, 2, 1), residuals)
        if left > 1:
            self.flow.append(ConvBN(width, width, stride=left))
        self.ssma = None
        if one_of({"concatenate": False, "ssma": True}, fusion, "fusion") and semantic:
            self.flow.append(ConvBN(width, given[0], relu=False))
            self.ssma = SSMABlock(given[0])
            self.fuse, width = units(given[0], _FUSING, dropout=dropout)
        else:
            self.fuse, width = units(width + given[0], _JOINING + _FUSING, dropout=dropout)

        self.decoder = None
        if one_of({"plain": False, "adapnet++": True}, decoder, "decoder"):
            self.reduce = ConvBN(width, CHANNELS // narrow, relu=False)
            self.skips = nn.ModuleList(ConvBN(c, _SKIP, relu=False) for c in given[1:] if skips and semantic)
            self.decoder = Decoder(2, CHANNELS // narrow, _SKIP)
        else:
            self.reduce, self.up = ConvBN(width, 2, relu=False), UpConvBN(2, 16)
            nn.init.constant_(self.up.norm.weight, LOGIT_SCALE)
            # Little moves, and behind a batch norm only this slow bias can say so.
            self.up.norm.bias.data = torch.tensor([LOGIT_SCALE, -LOGIT_SCALE])

    def answers(
        self, x: Tensor, cues: Tensor, previous: Tensor | None = None, past: Sequence[Tensor] = ()
    ) -> Answers:
        cues = pad(crop(enlarge(cues, 2), x))
        moved, features = self.flow(self._levels(cues[:, RESIDUAL])), None
        semantic, memory = list[Supervised](), list[Tensor]()
        if self.sees:
            features, memory = self._sense(x, cues[:, FLOW], previous, past)
            semantic = self.semantic.scored([features], x) if self.semantic else []
            moved = self.ssma(moved, features[0]) if self.ssma else torch.cat([moved, features[0]], dim=1)
        top = self.reduce(self.fuse(moved))
        if self.decoder is None:
            return Answers([Supervised(crop(self.up(top), x), 1, 1)], semantic, memory)
        skips = [skip(level) for skip, level in zip(self.skips, (features or ())[1:], strict=False)]
        skips = skips or [enlarge(top[:, :1] * 0, factor).expand(-1, _SKIP, -1, -1) for factor in (2, 4)]
        outputs = zip(self.decoder.supervised(Features(top, *skips)), (1, 8, 4), (1, 0.6, 0.5), strict=True)
        return Answers(
            [Supervised(crop(y, x, stride), stride, w) for y, stride, w in outputs], semantic, memory
        )

    def remember(self, x: Tensor) -> Sequence[Tensor]:
        return self._sense(x)[1] if self.memories else ()

    def _levels(self, flow: Tensor) -> Tensor:
        """The published picture of the flow, less 128 where it has a sign."""
        if self.options["flow_levels"] == "pixels":
            return torch.cat([flow, length(flow)], dim=1)
        levels = torch.cat(
            [(LEVELS_PER_PX * flow).clamp(-128, 127), (12.75 * length(flow)).clamp(max=255)], dim=1
        )
        return levels.round() if self.options["flow_levels"] == "bytes" else levels

    def _build_warps(self, edges: bool) -> list[int]:
        """Returns the widths of the semantic stream's features."""
        with torch.no_grad():
            self.stream.eval()
            features, memory = self._sense(torch.zeros(1, 3, 32, 32))
            self.stream.train()
        self.memories, self.pictures_past = len(memory), edges and bool(memory)
        self.temporal = nn.ModuleList(temporal_fusion(one.shape[1]) for one in memory)
        self.netwarps = nn.ModuleList(NetWarp() for _ in memory if edges)
        return [one.shape[1] for one in features]

    def _sense(
        self,
        x: Tensor,
        flow: Tensor | None = None,
        previous: Tensor | None = None,
        past: Sequence[Tensor] = (),
    ) -> tuple[Any, list[Tensor]]:
        """The semantic stream's features, and its own at each warping stage, before the past is fused in."""
        memory: list[Tensor] = []

        def fused(stride: int, _module: nn.Module, _inputs: Any, own: Tensor) -> Tensor:
            place = len(memory)
            memory.append(own)
            if flow is None or not past:
                return own
            cells = F.avg_pool2d(flow, stride) / stride
            if self.netwarps and previous is not None:
                cells = self.netwarps[place](
                    *(F.avg_pool2d(pad(one), stride) for one in (x, previous)), cells
                )
            return self.temporal[place](own, warp(past[place], cells))

        with ExitStack() as hooks:
            for stage in self.options["warp"]:
                hooks.enter_context(self._stage(stage).register_forward_hook(partial(fused, _STRIDES[stage])))
            return self.stream(x), memory

    def _stage(self, name: str) -> nn.Module:
        if name == "easpp":
            return self.stream.context
        encoder, index = self.stream.encoder, {"res3": 1, "res4": 2}[name]
        return (
            encoder.stages[index] if hasattr(encoder, "stages") else getattr(encoder.net, f"layer{index + 1}")
        )


def _units(
    inputs: int, units: Sequence[Unit], preactivation: bool, narrow: int, dropout: float = 0
) -> tuple[nn.Sequential, int]:
    """A chain of them whose result is activated, and that result's width. The last has the dropout."""
    chain = nn.Sequential()
    for place, (inner, outputs, stride, rates) in enumerate(units, 1):
        drop = dropout * (place == len(units))
        chain.append(
            ResidualUnit(inputs, inner // narrow, outputs // narrow, stride, rates, preactivation, drop)
        )
        inputs = outputs // narrow
    return chain.append(activation(inputs) if preactivation else nn.Identity()), inputs
