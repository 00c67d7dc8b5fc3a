"""Random changes to spectrograms (the thesis's section 3.2.1)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldsense.networks.terrain.spectrogram import Spectrogram
from fieldsense.training.terrain.config import Augmentation

_EQUALISER_BANDS = 8
_SLIDING = 9


def augmented(audio: Tensor, front: Spectrogram, how: Augmentation) -> Tensor:
    """(N, W, samples) to (N, W, bins, frames). The clips of a window change alike."""
    with torch.autocast(audio.device.type, enabled=False):
        shape = audio.shape[:2]
        decibels = _equalised(_warped(front.decibels(audio.flatten(end_dim=1)).unflatten(0, shape), how), how)
        pictures = front.normalise(decibels.flatten(end_dim=1)).unflatten(0, shape)
        return _locally_normalised(pictures, how.normalise)


def _within(x: Tensor, low: float, high: float) -> Tensor:
    """A random number for each window of `x`."""
    return low + (high - low) * torch.rand(len(x), 1, 1, 1, device=x.device)


def _places(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of each bin and each frame, from -1 to 1."""
    bins, frames = (torch.linspace(-1, 1, side, device=x.device) for side in x.shape[2:])
    return bins[:, None], frames


def _warped(x: Tensor, how: Augmentation) -> Tensor:
    """Shifted along both axes, stretched in time, and with a tempo that wavers."""
    bins, frames = _places(x)
    bins = bins + 2 * how.shift * _within(x, -1, 1)
    waver = 2 * how.tempo * torch.sin(math.pi * (frames * _within(x, 0.5, 2) + _within(x, -1, 1)))
    frames = frames * (1 + how.stretch * _within(x, -1, 1)) + 2 * how.shift * _within(x, -1, 1) + waver
    grid = torch.stack(torch.broadcast_tensors(frames, bins), dim=-1)[:, 0]
    # Interpolation would smooth the texture, which is much of what tells terrains apart.
    return F.grid_sample(x, grid, "nearest", "reflection", align_corners=True)


def _equalised(x: Tensor, how: Augmentation) -> Tensor:
    """As through another microphone: with an uneven response, another gain, and sometimes a narrow range."""
    sliders = how.equalise_db * torch.randn(len(x), 1, _EQUALISER_BANDS, device=x.device)
    curve = F.interpolate(sliders * _within(x, 0, 1)[:, 0], x.shape[2], mode="linear", align_corners=True)
    bins = _places(x)[0]
    outside = (_within(x, -1.1, -0.7) - bins).relu() + (bins - _within(x, 0.3, 1.2)).relu()
    cut = outside * _within(x, 20, 200) * (_within(x, 0, 1) < how.narrow)
    return x + (curve[..., None] - cut + how.gain_db * _within(x, -1, 1))


def _locally_normalised(x: Tensor, chance: float) -> Tensor:
    """In a window that slides along time, along frequency, or along both, which evens out contrast."""
    if not chance:
        return x
    draw = _within(x, 0, 3 / chance).floor()
    for kind, kernel in enumerate([(1, _SLIDING), (_SLIDING, 1), (_SLIDING, _SLIDING)]):
        around = torch.nn.AvgPool2d(kernel, 1, (kernel[0] // 2, kernel[1] // 2), count_include_pad=False)
        detail = x - around(x)
        x = torch.where(draw == kind, detail / (around(detail.square()).sqrt() + 0.1), x)
    return x
