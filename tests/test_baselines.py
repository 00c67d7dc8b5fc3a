import json

import numpy as np
import pytest
from scipy import signal
from typer.testing import CliRunner

from fieldsense.cli.main import app
from fieldsense.sensors.classical import Frames, features, line_spectral_pairs, predictor_cepstrum


def test_a_tones_features_are_those_of_its_pitch():
    frames = Frames(np.sin(2 * np.pi * 880 * np.arange(8000) / 16000).astype(np.float32), 16000)
    assert frames.crossings.mean() == pytest.approx(2 * 880 / 16000, rel=0.02)
    assert frames.rolloff.mean() == pytest.approx(880, abs=25)
    assert frames.entropy.mean() == pytest.approx(4, abs=0.01)
    assert frames.chroma.mean(axis=0).argmax() == 9  # the note A


def test_linear_prediction_recovers_a_known_filter():
    known = [1, -1.2, 0.6]
    sound = signal.lfilter([1], known, np.random.default_rng(0).normal(size=64000)).astype(np.float32)
    assert Frames(sound, 16000).predictor.mean(axis=0) == pytest.approx(known + [0] * 8, abs=0.02)
    assert line_spectral_pairs(np.eye(1, 11))[0] == pytest.approx(np.pi * np.arange(1, 11) / 11)
    one_pole, steps = np.array([[1, -0.5] + [0] * 9]), np.arange(1, 11)
    assert predictor_cepstrum(one_pole)[0] == pytest.approx(0.5**steps / steps)


def test_the_sets_have_the_published_sizes_and_survive_silence():
    vectors = features(np.r_[np.zeros(3000), np.ones(9), np.zeros(3000)].astype(np.float32), 16000)
    assert all(np.isfinite(vector).all() for vector in vectors.values())
    sizes = {name: len(vector) for name, vector in vectors.items()}
    assert (sizes["Ginna"], sizes["MFCC & Chroma"], sizes["Timbral"]) == (2 * 6, 2 * 24, 19)


@pytest.mark.parametrize("options", [[], ["--whole"]])
def test_all_eighteen_baselines_tell_pitches_apart(sounds, tmp_path, options):
    result = CliRunner().invoke(app, ["baselines", str(sounds), "--json", str(tmp_path / "b.json"), *options])
    assert "MFCC & Chroma" in result.stdout
    found = json.loads((tmp_path / "b.json").read_text())["results"]
    assert len({(one["features"], one["classifier"]) for one in found}) == 18
    assert min(one["recording_accuracy"] for one in found) > 0.7
