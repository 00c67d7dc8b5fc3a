"""A model as each format version stored it, trained on `tiny`'s frames. Never make these files again."""

from pathlib import Path

import numpy as np
import pytest
import torch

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
