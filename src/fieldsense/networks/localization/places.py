"""`fast` for localisation: the network that tells which mapped views a frame looks like."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.encoders import create_encoder


class PlaceNetwork(nn.Module):
    """A normalised (N, 3, H, W) frame to (N, C) of unit length: the generalised mean of ImageNet features."""

    def __init__(
        self,
        classes: int = 0,
        *,
        pretrained: bool | Path = False,
        encoder: str = "mobilenetv3_large_100.ra_in1k",
    ) -> None:
        super().__init__()
        self.options = {"encoder": encoder}
        self.encoder = create_encoder(encoder, pretrained, features_only=True, out_indices=(-1,))

    def forward(self, x: Tensor) -> Tensor:
        features = F.relu(self.encoder(x)[-1])
        return F.normalize(features.square().mean(dim=(2, 3)).sqrt(), dim=1)
