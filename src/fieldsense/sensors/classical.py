"""The six sets of classical audio features in the thesis's section 3.2.5. They need librosa."""

import warnings
from collections.abc import Callable

import librosa
import numpy as np
from numpy.typing import NDArray

from fieldsense.formats.audio import Sound

Rows = NDArray[np.floating]

_ORDER, _BANDS, _PARTS = 10, 128, 16
_TINY = 1e-20


def frame_length(rate: int) -> int:
    """About 46 ms."""
    return 2 ** round(np.log2(rate / 21.5))


class Frames:
    """Each feature is (frames, values), over Hamming frames that overlap by half."""

    def __init__(self, sound: Sound, rate: int) -> None:
        length = frame_length(rate)
        frames = np.lib.stride_tricks.sliding_window_view(sound.astype(np.float64), length)[:: length // 2]
        frames = frames - frames.mean(axis=1, keepdims=True)
        tapered = frames * np.hamming(length)
        magnitude = np.abs(np.fft.rfft(tapered)) + _TINY
        power, hz = magnitude**2, np.fft.rfftfreq(length, 1 / rate)
        shares = magnitude / magnitude.sum(axis=1, keepdims=True)

        self.crossings = np.diff(frames >= 0).mean(axis=1, keepdims=True)
        self.energy = (tapered**2).sum(axis=1, keepdims=True)
        parts = (frames**2).reshape(len(frames), _PARTS, -1).sum(axis=2) + _TINY
        parts /= parts.sum(axis=1, keepdims=True)
        self.entropy = -(parts * np.log2(parts)).sum(axis=1, keepdims=True)
        self.centroid = (shares @ hz)[:, None]
        self.flux = np.linalg.norm(np.diff(shares, axis=0, prepend=shares[:1]), axis=1, keepdims=True)
        self.rolloff = hz[
            (power.cumsum(axis=1) >= 0.95 * power.sum(axis=1, keepdims=True)).argmax(axis=1), None
        ]
        away = hz - self.centroid
        variance, third, fourth = (
            (shares * term).sum(axis=1) for term in (away * away, away * away * away, (away * away) ** 2)
        )
        self.shape = np.stack([variance**0.5, third / variance**1.5, fourth / variance**2 - 3], axis=1)
        self.spectrum = 10 * np.log10(
            power[:, 1:].reshape(len(power), min(_BANDS, length // 2), -1).mean(axis=2) + _TINY
        )

        with warnings.catch_warnings(action="ignore"):  # of empty mel bands at low rates
            bands = librosa.feature.melspectrogram(S=power.T, sr=rate, n_fft=length, n_mels=40)
            self.mfcc = librosa.feature.mfcc(S=librosa.power_to_db(bands, top_db=None), n_mfcc=13).T
            self.chroma = librosa.feature.chroma_stft(S=power.T, sr=rate, n_fft=length, tuning=0).T
        self.predictor = linear_predictor(power)


def linear_predictor(power: Rows) -> Rows:
    """The coefficients of A(z), from 1 on, for each row of a power spectrum."""
    lags, steps = np.fft.irfft(power)[:, : _ORDER + 1], np.arange(_ORDER)
    lags = lags / lags[:, :1]
    toeplitz = lags[:, np.abs(steps[:, None] - steps)] + 1e-9 * np.eye(_ORDER)
    return np.insert(-np.linalg.solve(toeplitz, lags[:, 1:, None])[..., 0], 0, 1, axis=1)


def line_spectral_pairs(predictor: Rows) -> Rows:
    """In radians, rising: the angles of the roots of A(z) plus and minus its mirror image."""
    padded, angles = np.pad(predictor, ((0, 0), (0, 1))), []
    for polynomial in padded + padded[:, ::-1], padded - padded[:, ::-1]:
        companion = np.tile(np.eye(predictor.shape[1], k=-1), (len(predictor), 1, 1))
        companion[:, 0] = -polynomial[:, 1:]
        angles.append(np.abs(np.angle(np.linalg.eigvals(companion))))
    return np.sort(np.hstack(angles))[:, 1:-1:2]  # without 0 and pi, and one of each conjugate pair


def predictor_cepstrum(predictor: Rows) -> Rows:
    """The cepstrum of 1 / A(z), without its constant."""
    return -2 * np.fft.irfft(np.log(np.abs(np.fft.rfft(predictor, 512)) + _TINY))[:, 1 : predictor.shape[1]]


def _ginna(f: Frames) -> list[Rows]:
    return [f.crossings, f.energy, f.entropy, f.centroid, f.flux, f.rolloff]


FEATURE_SETS: dict[str, Callable[[Frames], list[Rows]]] = {
    "Ginna": _ginna,
    "Spectral": lambda f: [f.spectrum],
    "Ginna & Shape": lambda f: [*_ginna(f), f.shape],
    "MFCC & Chroma": lambda f: [f.mfcc[:, 1:], f.chroma],
    "Timbral": lambda f: [f.centroid, f.rolloff, f.flux, f.crossings, f.mfcc[:, :5]],
    "Cepstral": lambda f: [f.mfcc, line_spectral_pairs(f.predictor), predictor_cepstrum(f.predictor)],
}


def features(sound: Sound, rate: int) -> dict[str, NDArray[np.float64]]:
    """A clip's vector in each set: the mean and the deviation over its frames."""
    frames = Frames(sound, rate)
    tables = {name: np.hstack(columns(frames)) for name, columns in FEATURE_SETS.items()}
    vectors = {name: np.hstack([table.mean(axis=0), table.std(axis=0)]) for name, table in tables.items()}
    low_energy = np.mean(frames.energy < frames.energy.mean())
    return vectors | {"Timbral": np.append(vectors["Timbral"], low_energy)}
