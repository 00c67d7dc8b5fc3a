"""SSMA: semantic segmentation from several sensors, fused by self-supervised model adaptation."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from fieldsense.errors import InputError
from fieldsense.networks.adapnet_pp import CHANNELS, DEFAULT_ENCODER, EncoderDecoder, Stream
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.ssma import SSMABlock


class SSMA(EncoderDecoder):
    """An AdapNet++ stream a sensor, fused after eASPP and at both skips, and one decoder.

    `streams[i]` serves `sensors[i]`, and loads the state of a trained `AdapNetPP.stream`.

    Args:
        sensors: Two or more names, in the order of the inputs.
        eta: The reduction ratio of the gate after eASPP.
        skip_eta: That of the two skips' gates.
        attention: Whether the decoder weighs the channels of the fused skips.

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
        eta: int = 16,
        skip_eta: int = 6,
        attention: bool = True,
    ) -> None:
        super().__init__()
        if isinstance(sensors, str) or len(sensors) < 2:
            raise InputError(f"SSMA fuses two or more sensors, but got {sensors!r}. For one, use adapnet++.")
        self.sensors = tuple(sensors)
        self.streams = nn.ModuleList(
            Stream(encoder, pretrained, skip_channels, rates, dropout) for _ in sensors
        )
        self.fusions = nn.ModuleList([SSMABlock(CHANNELS, len(sensors), eta)])
        self.fusions.extend(
            SSMABlock(skip_channels, len(sensors), skip_eta, reduce_kernel=3, norm=False) for _ in range(2)
        )
        self.decoder = Decoder(classes, CHANNELS, skip_channels, attention=attention)

    def encode(self, *xs: Tensor) -> Features:
        if len(xs) != len(self.sensors):
            raise TypeError(f"Expected a tensor for each of {self.sensors}, but got {len(xs)}.")
        by_sensor = [stream(x) for stream, x in zip(self.streams, xs, strict=True)]
        by_level = zip(*by_sensor, strict=True)
        return Features(*(fuse(*level) for fuse, level in zip(self.fusions, by_level, strict=True)))
