"""`fast` for motion: the fast segmentation network, with a slim stream for the cues beside it."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.base import Supervised, crop, enlarge
from fieldsense.networks.blocks.conv import ConvBN
from fieldsense.networks.fast import Decoder, Fast, Stream
from fieldsense.networks.motion.base import Answers, MotionNetwork, length
from fieldsense.sensors.motion import cues as cue

_SQUASHED = 14
_NOISE_PX = 0.15


def squashed(cues: Tensor) -> Tensor:
    """Cues as values near 1. Speeds vary widely, so lengths come in pixels and against the frame's usual."""
    residual, drift = cues[:, cue.RESIDUAL], cues[:, cue.DRIFT]
    lengths = torch.cat([length(residual), length(drift), cues[:, cue.EPIPOLAR, None]], dim=1)
    usual = lengths.square().mean(dim=(2, 3), keepdim=True).sqrt() + _NOISE_PX
    reach, exact = lengths + usual, cues[:, cue.EXACT, None]
    pace = 2 * cues[:, cue.FLOW].abs().mean(dim=(1, 2, 3), keepdim=True)
    grown = [2 * lengths, lengths / usual, cues[:, cue.UNEXPLAINED : cue.MISMATCH + 1] / 4]
    directions = residual / reach[:, :1], drift / reach[:, 1:2]
    return torch.cat(
        [(1 + torch.cat(grown, dim=1)).log(), *directions, exact, (1 + pace).log().expand_as(exact) / 2], 1
    )


def salience(encoded: Sequence[Tensor]) -> Tensor:
    """At 1/8, how strongly the encoder's last two levels respond, also against the frame's mean.

    An ImageNet encoder responds to objects of any kind, which a few scenes could not teach a decoder.
    """
    finer, coarser = (
        level.detach().square().mean(dim=1, keepdim=True).add(1e-6).log() for level in encoded[-2:]
    )
    both = torch.cat([finer, crop(enlarge(coarser, 2), finer)], dim=1)
    return enlarge(torch.cat([both, both - both.mean(dim=(2, 3), keepdim=True)], dim=1), 2)


class FastMotion(MotionNetwork):
    """With no `classes`, it has only the encoder of `Fast`. `semantic_widths` are that network's `widths`.

    Without classes, a `neck` keeps the decoder from knowing its training scenes: the encoder's last two
    levels reach it through so many channels, and it pools nothing over the frame.
    """

    def __init__(
        self,
        classes: int = 0,
        *,
        pretrained: bool | Path = False,
        encoder: str = "mobilenetv3_large_100.ra_in1k",
        widths: Sequence[int] = (16, 32, 48, 64),
        semantic_widths: Sequence[int] | None = None,
        neck: int = 0,
        dropout: float = 0.3,
        drop_path: float = 0.15,
    ) -> None:
        super().__init__()
        self.semantic, neck = None, 0 if classes else neck
        if classes:
            self.semantic = Fast(
                ["rgb"], classes, encoder, pretrained, widths=semantic_widths, drop_path=drop_path
            )
            given = semantic_widths = self.semantic.options["widths"]
        else:
            given = (*widths[:2], neck, neck) if neck else widths
            self.appearance = Stream(encoder, pretrained, given, drop_path)
        self.options = {"encoder": encoder, "widths": list(widths), "semantic_widths": semantic_widths}
        self.options["neck"] = neck
        self.links = nn.ModuleList(
            ConvBN(own, width, relu=False) if classes or own != width else nn.Identity()
            for own, width in zip(given, widths, strict=True)
        )
        self.downs = nn.ModuleList(ConvBN(*pair, 3, stride=2) for pair in pairwise([_SQUASHED, *widths]))
        self.wider, self.merge = ConvBN(widths[3], widths[2], 3), ConvBN(widths[2], widths[2], 3)
        self.objects = ConvBN(4, widths[1], relu=False)
        self.unaided = nn.Conv2d(widths[2], 2, 1)
        self.decoder, self._dropout = Decoder(2, widths), dropout
        if neck:
            self.decoder.context = ConvBN(widths[3], widths[3], 3)

    def answers(
        self, x: Tensor, cues: Tensor, previous: Tensor | None = None, past: Sequence[Tensor] = ()
    ) -> Answers:
        encoded = self.stream.encoded(x)
        pyramid, levels = self.stream.projected(encoded), [squashed(cues)]
        for down in self.downs:
            levels.append(down(levels[-1]))
            if len(levels) == 3:
                levels[2] = F.relu(levels[2] + crop(self.objects(salience(encoded)), levels[2]))
        levels[3] = self.merge(levels[3] + crop(enlarge(self.wider(levels[4]), 2), levels[3]))
        looks = (
            F.dropout2d(link(one), self._dropout, self.training)
            for link, one in zip(self.links, pyramid, strict=True)
        )
        logits, auxiliary = self.decoder([a + crop(b, a) for a, b in zip(levels[1:], looks, strict=True)])
        # It must answer without the encoder's features too, or it learns the training scenes by heart.
        motion = [
            Supervised(logits, 4, 1),
            Supervised(auxiliary, 16, 0.3),
            Supervised(self.unaided(levels[3]), 16, 0.3),
        ]
        if not isinstance(self.semantic, Fast):
            return Answers(motion, [])
        logits, auxiliary = self.semantic.solo[0](pyramid)
        return Answers(
            motion, [Supervised(crop(logits, x, 4), 4, 1), Supervised(crop(auxiliary, x, 16), 16, 0.3)]
        )
