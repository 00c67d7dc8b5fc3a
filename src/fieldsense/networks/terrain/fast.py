"""`fast`: an ImageNet encoder on a log-mel spectrogram."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.networks.encoders import create_encoder
from fieldsense.networks.terrain.base import GlobalStatisticalPooling, TerrainNetwork
from fieldsense.networks.terrain.spectrogram import MelSpectrogram

_HIGHEST_RATE = 32_000
_LEAST_FRAMES = 17
_SCALE = 0.25
"""Thousands of features, all positive, would move the scores too far in a step."""


class FastTerrain(TerrainNetwork):
    """`rate` is that of the recordings. It works at that, or at 32 kHz if they have more."""

    def __init__(
        self,
        classes: int,
        *,
        rate: int = _HIGHEST_RATE,
        clip_s: float = 1,
        level: bool = False,
        encoder: str = "mobilenetv3_large_100.ra_in1k",
        bins: int = 128,
        dropout: float = 0.3,
        pretrained: bool | Path = False,
    ) -> None:
        super().__init__()
        self.options = {"rate": rate, "clip_s": clip_s, "level": level, "encoder": encoder}
        self.options |= {"bins": bins, "dropout": dropout}
        self.rate = min(rate, _HIGHEST_RATE)
        self.samples = round(clip_s * self.rate)
        self.front = MelSpectrogram(self.rate, bins, level)
        model: Any = create_encoder(encoder, pretrained, features_only=True, out_indices=(-1,))
        self.encoder: nn.Module = model
        self.pool = nn.Sequential(GlobalStatisticalPooling(), nn.Dropout(dropout))
        self.classify = nn.Linear(3 * model.feature_info.channels()[0], classes)
        nn.init.zeros_(self.classify.weight)

    def features(self, pictures: Tensor) -> Tensor:
        # Once a layer is one column wide, PyTorch's bf16 gradients on CPUs are wrong.
        pictures = pictures.repeat(1, 1, -(-_LEAST_FRAMES // self.front.frames(self.samples)))
        grey = torch.stack([pictures] * 3, dim=3).permute(0, 3, 1, 2)  # with channels last
        return _SCALE * self.pool(self.encoder(grey)[0].mean(dim=2))
