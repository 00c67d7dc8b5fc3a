import numpy as np
import pytest
import torch
from scipy import signal
from torch import nn

from fieldsense.networks.registry import TERRAIN
from fieldsense.networks.terrain.base import GlobalStatisticalPooling
from fieldsense.networks.terrain.spectrogram import MelSpectrogram, Spectrogram
from fieldsense.training.terrain.augment import augmented
from fieldsense.training.terrain.config import Augmentation

NOTHING = dict.fromkeys(Augmentation.model_fields, 0)


def small(name, **options):
    torch.manual_seed(0)
    own = {"encoder": "test_resnet", "rate": 8000} if name == "fast" else {"widths": [8, 8, 8], "units": [16]}
    network = TERRAIN[name](4, **own | options).eval()
    nn.init.normal_(network.classify.weight)
    return network


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(1))


def test_the_published_front_end_is_scipys_spectrogram_less_its_maximum():
    audio = noise(1, 13230) + torch.sin(0.3 * torch.arange(13230))
    sound = (audio[0] - audio.mean()).numpy().astype(float)
    taper = signal.get_window("hamming", 2048, fftbins=False)
    lines = signal.stft(sound, window=taper, nperseg=2048, boundary="even", padded=False)[2][:512]
    decibels = 20 * np.log10(np.abs(lines))
    ours = (Spectrogram()(audio)[0].numpy() - 1.5) * 20
    assert ours.shape == (512, 13)
    assert np.abs(ours - (decibels - decibels.max()).clip(-80)).max() < 0.05


@pytest.mark.parametrize("rate", [1000, 15625, 32000])
def test_mel_bands_all_hear_something_and_rise_with_the_pitch(rate):
    front, time = MelSpectrogram(rate), torch.arange(rate) / rate
    assert torch.allclose(front.bank.sum(dim=1), torch.ones(128))
    tones = torch.stack([torch.sin(2 * torch.pi * share * rate * time) for share in (0.05, 0.2, 0.4)])
    low, middle, high = front(tones).mean(dim=2).argmax(dim=1)
    assert low < middle < high


@pytest.mark.parametrize("name", TERRAIN)
def test_gain_and_offset_change_nothing_unless_level_counts(name):
    network, levelled = small(name), small(name, level=True)
    audio = noise(2, network.window, network.samples)
    scores = network(audio)
    assert scores.shape == (2, network.window, 4)
    # At the second gain, the largest decibel value is below zero.
    for gain in 30, 1e-5:
        assert torch.allclose(network(gain * (audio + 0.5)), scores, atol=1e-3)
    assert not torch.allclose(levelled(audio / 100), levelled(audio), atol=1e-3)
    assert network(torch.zeros_like(audio)).isfinite().all()
    assert TERRAIN[name](4, **network.options).options == network.options


@pytest.mark.parametrize("name", ["m3", "terrainnet++"])
def test_stepping_equals_pytorchs_lstm_over_the_last_window(name):
    network = small(name, window=3, clip_s=0.1)
    clips, memory = noise(7, network.samples).cumsum(dim=1), network.memory()
    for newest in range(7):
        scores, memory = network.step(clips[newest, None], memory)
        assert torch.allclose(scores, network(clips[None, max(newest - 2, 0) : newest + 1])[:, -1], atol=1e-5)


def test_the_ablations_have_the_published_layers():
    with torch.device("meta"):
        networks = {name: TERRAIN[name](9) for name in ("m1", "m2", "m3", "m4")}
    for name, network in networks.items():
        layers = list(network.modules())
        assert [m.kernel_size[0] for m in layers if isinstance(m, nn.Conv1d)] == [3, 1, 1] * 3
        assert sum(isinstance(m, nn.MaxPool1d) for m in layers) == 3
        assert isinstance(network.pool, GlobalStatisticalPooling) == (name in ("m2", "m4"))
        assert any(isinstance(m, nn.LSTM) for m in layers) == (name in ("m3", "m4"))
    assert [m.out_features for m in networks["m4"].products if isinstance(m, nn.Linear)] == [4096, 4096]


def test_statistical_pooling():
    pooled = GlobalStatisticalPooling()(torch.tensor([[[1.0, 7.0]]]))
    assert pooled[0].tolist() == pytest.approx([7, 5, 4])


@pytest.mark.parametrize("change", [None, *NOTHING])
def test_each_augmentation_acts_and_none_leaves_the_picture(change):
    front, audio = MelSpectrogram(8000, 32, level=True), noise(8, 2, 4000)
    torch.manual_seed(0)
    how = Augmentation(
        **NOTHING | ({change: 0.1 if change in ("tempo", "stretch") else 0.9} if change else {})
    )
    pictures = augmented(audio, front, how)
    assert pictures.isfinite().all()
    assert torch.allclose(pictures.flatten(end_dim=1), front(audio.flatten(end_dim=1))) == (not change)
