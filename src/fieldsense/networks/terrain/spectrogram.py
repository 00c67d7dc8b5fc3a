"""The front ends: samples in, a picture out that the microphone's gain does not change."""

import math

import numpy as np
import torch
from torch import Tensor, nn

_RANGE_DB = 80
_DB = 10 / math.log(10)


class Spectrogram(nn.Module):
    """The thesis's: the lower `bins` of Hamming frames that overlap by half. (N, S) to (N, bins, T).

    The thesis divides decibels by their maximum. We subtract it, which is to divide the amplitudes.
    With `level`, loudness is left in. Frequencies above `top`, a share of the sample rate, are blanked.
    """

    taper: Tensor
    heard: Tensor

    def __init__(self, frame: int = 2048, bins: int = 512, level: bool = False, top: float = 0.5) -> None:
        super().__init__()
        self.frame, self.hop, self.bins, self.level = frame, frame // 2, bins, level
        self._lines = bins
        self.register_buffer("taper", torch.hamming_window(frame, periodic=False), persistent=False)
        self.register_buffer("heard", (torch.arange(bins) < top * frame).float()[:, None], persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        return self.normalise(self.decibels(audio))

    def decibels(self, audio: Tensor) -> Tensor:
        """Against the loudest sample, or with `level` against full scale."""
        with torch.autocast(audio.device.type, enabled=False):
            audio = audio - audio.mean(dim=1, keepdim=True)
            peak = audio.abs().amax(dim=1, keepdim=True).clamp(min=1e-12)
            power = self._bands(self._power(audio / peak))
            decibels = _DB * power.clamp(min=1e-8).log()
            return decibels + 2 * _DB * peak.log()[:, None] if self.level else decibels

    def normalise(self, decibels: Tensor) -> Tensor:
        """To values around 0, of a spread near 1."""
        reference = self._reference(decibels)
        relative = (decibels - reference).clamp(min=-_RANGE_DB)
        return (relative + reference if self.level else relative) / 20 + 1.5

    def frames(self, samples: int) -> int:
        return samples // self.hop + 1

    def _power(self, audio: Tensor) -> Tensor:
        """(N, `_lines`, T), of frames that are centred on their times. The clip is mirrored at its ends."""
        if not torch.jit.is_tracing():  # type: ignore[attr-defined]
            parts = torch.view_as_real(
                torch.stft(audio, self.frame, self.hop, window=self.taper, return_complex=True)
            )
            return parts[:, : self._lines, :, 0].square() + parts[:, : self._lines, :, 1].square()
        # Engines take three times as long over their STFT, if they have one, as over a matrix product.
        length, steps = int(audio.shape[1]), np.arange(self.frame)
        places = np.pad(np.arange(length), self.frame // 2, "reflect")[
            self.hop * np.arange(self.frames(length))[:, None] + steps
        ]
        angles = 2 * np.pi / self.frame * np.outer(steps, np.arange(self._lines))
        basis = torch.tensor(np.hstack([np.cos(angles), np.sin(angles)]), dtype=audio.dtype)
        squares = ((audio[:, torch.tensor(places)] * self.taper) @ basis).square()
        return (squares[..., : self._lines] + squares[..., self._lines :]).transpose(1, 2)

    def _bands(self, power: Tensor) -> Tensor:
        return power * self.heard

    def _reference(self, decibels: Tensor) -> Tensor:
        return decibels.amax(dim=(1, 2), keepdim=True)


class MelSpectrogram(Spectrogram):
    """`bins` mel bands, in frames of about 32 ms, every 10 ms."""

    bank: Tensor

    def __init__(self, rate: int, bins: int = 128, level: bool = False) -> None:
        super().__init__(2 ** round(math.log2(0.032 * rate)), bins, level)
        self.hop = round(rate / 100)
        self.taper = torch.hann_window(self.frame)
        bank = mel_bank(rate, self.frame, bins)
        self._lines = int(bank.any(dim=0).nonzero().max()) + 1
        self.register_buffer("bank", bank[:, : self._lines].clone(), persistent=False)

    def _bands(self, power: Tensor) -> Tensor:
        return self.bank @ power

    def _reference(self, decibels: Tensor) -> Tensor:
        """From the band that is loudest on average, since one click would move the maximum."""
        return (
            decibels.mean(dim=2, keepdim=True)
            .amax(dim=1, keepdim=True)
            .maximum(super()._reference(decibels) - 30)
            + 10
        )


def mel_bank(rate: int, frame: int, bins: int) -> Tensor:
    """(bins, frame // 2 + 1) triangles of unit sum. They stop short of where converters' filters differ."""
    low, high = (math.log1p(hz / 700) for hz in (min(40, rate / 100), 0.45 * rate))
    edges = 700 * torch.linspace(low, high, bins + 2).expm1()
    centres = edges[1:-1, None]
    widths = ((edges[2:] - edges[:-2]) / 2).clamp(min=rate / frame)[:, None]
    triangles = (1 - (torch.fft.rfftfreq(frame, 1 / rate) - centres).abs() / widths).clamp(min=0)
    return triangles / triangles.sum(dim=1, keepdim=True)
