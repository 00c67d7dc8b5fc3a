"""A model as each format version stored it, trained on the tiny data sets. Never make these files again."""

from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_sounds import RATE

import fieldsense
from fieldsense.sensors.encoding import encode
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

FOLDER = Path(__file__).parent / "stored/segmentation-1"


@pytest.fixture(scope="module")
def stored():
    with np.load(FOLDER.with_suffix(".npz")) as file:
        return dict(file)


@pytest.mark.parametrize("engine", [None, "onnxruntime-fp32"])
def test_a_stored_model_gives_its_stored_answers(stored, engine):
    model, rgb, depth = fieldsense.load(FOLDER, engine), stored["rgb"], stored["depth"]
    both = model(rgb=rgb, depth=depth)
    for name, result in {"both": both, "only_rgb": model(rgb=rgb), "only_depth": model(depth=depth)}.items():
        assert np.mean(result.labels == stored[name]) > (0.999 if engine else 0.95)  # it may be int8
    assert np.abs(both.confidence - stored["confidence"]).mean() < (0.001 if engine else 0.04)


def test_its_weights_open_as_the_same_network(stored):
    sensors = fieldsense.load(FOLDER).manifest.sensors
    xs = [normalise(torch.tensor(encode(s.reading(stored[s.name]), s, None)[None])) for s in sensors]
    assert np.mean(load_network(FOLDER)(*xs)[0].argmax(0).numpy() == stored["both"]) > 0.999


def test_a_stored_terrain_model_gives_its_stored_answers():
    folder = FOLDER.with_name("terrain-1")
    with np.load(folder.with_suffix(".npz")) as stored:
        windows = fieldsense.load(folder, "onnxruntime-fp32")(stored["sound"], RATE)
        assert [window.label for window in windows] == stored["labels"].tolist()
        assert [window.confidence for window in windows] == pytest.approx(stored["confidence"], abs=1e-3)
    assert load_network(folder).window == 3


def test_a_stored_motion_model_gives_its_stored_answers():
    folder = FOLDER.with_name("motion-1")
    model = fieldsense.load(folder, "onnxruntime-fp32")
    with np.load(folder.with_suffix(".npz")) as stored:
        *_, last = map(model, stored["frames"])
        assert stored["moving"].mean() > 0.05
        assert np.mean(last.moving == stored["moving"]) > 0.995
        assert np.mean(last.labels == stored["labels"]) > 0.999
    assert load_network(folder).semantic
