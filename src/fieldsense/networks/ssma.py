"""SSMA: semantic segmentation from several sensors, fused by self-supervised model adaptation."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from fieldsense.errors import InputError
from fieldsense.networks.adapnet_pp import CHANNELS, DEFAULT_ENCODER, EncoderDecoder, Stream
from fieldsense.networks.base import by_level
from fieldsense.networks.blocks.conv import he_start
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.ssma import SSMABlock


class SSMA(EncoderDecoder):
    """An AdapNet++ stream a sensor, fused after eASPP and at both skips, and one decoder.

    `streams[i]` serves `sensors[i]`, and loads the state of a trained `AdapNetPP.streams[0]`.

    Args:
        sensors: Two or more names, in the order of the inputs.
        eta: The reduction ratio of the gate after eASPP.
        skip_eta: That of the two skips' gates.
        fuse_skips: Whether the skips are fused, or else come from the first sensor alone.
        attention: Whether the decoder weighs the channels of the fused skips.
        sensor_dropout: The chance that a training sample goes without a given sensor. It keeps one.

    The other arguments are those of `AdapNetPP`.
    """

    def __init__(
        self,
        sensors: Sequence[str],
        classes: int,
        encoder: str = DEFAULT_ENCODER,
        pretrained: bool | Path = False,
        *,
        skip_channels: int = 24,
        rates: Sequence[int] = (3, 6, 12),
        dropout: float = 0.5,
        units: str = "multiscale",
        context: str = "easpp",
        refine: Sequence[int] = (3, 3),
        auxiliary_weights: Sequence[float] = (0.6, 0.5),
        he_init: bool = False,
        eta: int = 16,
        skip_eta: int = 6,
        fuse_skips: bool = True,
        attention: bool = True,
        sensor_dropout: float = 0,
    ) -> None:
        super().__init__(auxiliary_weights)
        if isinstance(sensors, str) or len(sensors) < 2:
            raise InputError(f"SSMA fuses two or more sensors, but got {sensors!r}. For one, use adapnet++.")
        self.sensors, self.sensor_dropout = tuple(sensors), sensor_dropout
        streams = [
            Stream(encoder, pretrained, skip_channels, rates, dropout, units, context) for _ in sensors
        ]
        self.options, self.streams = streams[0].options | {"refine": list(refine)}, nn.ModuleList(streams)
        self.options |= {"eta": eta, "skip_eta": skip_eta, "fuse_skips": fuse_skips, "attention": attention}
        self.fusions = nn.ModuleList([SSMABlock(CHANNELS, len(sensors), eta)])
        self.fusions.extend(
            SSMABlock(skip_channels, len(sensors), skip_eta, reduce_kernel=3, norm=False)
            for _ in range(2 if fuse_skips else 0)
        )
        self.decoder = Decoder(classes, CHANNELS, skip_channels, attention=attention, refine=refine)
        if he_init:
            he_start(self)

    def fuse(self, features: Sequence[Features | None]) -> Features:
        levels = by_level(features, self.sensor_dropout * self.training, keep=1)
        fused = [fuse(*level) for fuse, level in zip(self.fusions, levels, strict=False)]
        return Features(*fused, *(level[0] for level in levels[len(fused) :]))
