"""What every terrain network does."""

from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.networks.terrain.spectrogram import Spectrogram


class TerrainNetwork(nn.Module):
    """Scores clips of `samples` samples at `rate`. It remembers `window` clips, the newest included."""

    front: Spectrogram
    classify: nn.Linear
    rate: int
    samples: int
    window = 1
    options: dict[str, Any]
    """The keywords that build it again."""

    def forward(self, audio: Tensor) -> Tensor:
        """(N, W, samples) clips in order of time to (N, W, classes) logits. Or without the W."""
        pictures = self.front(audio.flatten(end_dim=-2))
        logits = self.scores(pictures.unflatten(0, (len(audio), -1)))
        return logits if audio.ndim == 3 else logits[:, 0]

    def scores(self, pictures: Tensor) -> Tensor:
        """`forward` after the front end: from (N, W, bins, frames)."""
        return self.classify(self.features(pictures.flatten(end_dim=1))).unflatten(0, pictures.shape[:2])

    def features(self, pictures: Tensor) -> Tensor:
        """(N, bins, frames) to (N, D)."""
        raise NotImplementedError

    def memory(self) -> Tensor | None:
        """What `step` starts from, if it carries anything from clip to clip."""
        return None

    def step(self, clip: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        """The (1, classes) logits for the next (1, samples) clip of a stream, and any memory after it."""
        return (self.classify(self.features(self.front(clip))),)


class GlobalStatisticalPooling(nn.Module):
    """The maximum, the L2 norm and the mean over time: (N, C, T) to (N, 3 C).

    The norm is divided by the root of T, so that it does not grow with the clip.
    """

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.amax(dim=2), (x.square().mean(dim=2) + 1e-6).sqrt(), x.mean(dim=2)], dim=1)
