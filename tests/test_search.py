import math

import pytest
from tiny import QUICK
from tiny_sounds import SMALL_PUBLISHED

import fieldsense
from fieldsense.errors import InputError
from fieldsense.training.loop import Diverged
from fieldsense.training.terrain.config import TerrainConfig

SPACE = {"learning_rate": {"low": 1e-5, "high": 1, "log": True}, "noise": {"share": [0, 0.5]}}


@pytest.fixture
def scored_by_formula(monkeypatch):
    """The best rate is 0.03, and rates over 0.5 diverge."""

    def trial(task, request, machine):
        if request.config.learning_rate > 0.5:
            raise Diverged("The loss diverged.")
        return 1 / (1 + math.log10(request.config.learning_rate / 0.03) ** 2)

    monkeypatch.setattr("fieldsense.training.search.run_trial", trial)
    monkeypatch.setattr("fieldsense.training.terrain.task.TerrainTask.__init__", lambda *_: None)


@pytest.mark.usefixtures("scored_by_formula")
def test_a_search_finds_the_optimum_and_resumes_as_if_unbroken(sounds, tmp_path):
    options = {"space": SPACE, "noise": tmp_path / "noise", "config": {"batch_size": 7}}
    whole = fieldsense.search(sounds, tmp_path / "a", trials=30, **options)
    assert whole.attempts[0].settings == {}
    best = TerrainConfig.read(whole.config)
    assert 0.015 < best.learning_rate < 0.06
    assert (best.batch_size, best.noise.folder.resolve()) == (7, tmp_path / "noise")
    fieldsense.search(sounds, tmp_path / "b", trials=9, **options)
    assert fieldsense.search(sounds, tmp_path / "b", trials=30, **options).attempts == whole.attempts
    with pytest.raises(InputError, match="other options"):
        fieldsense.search(sounds, tmp_path / "b", steps=5, **options)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"learning_rat": [1]}, "Did you mean learning_rate"),
        ({"noise.share": {"low": 0.5, "high": 2}}, "noise.share"),
        ({"batch_size": 4}, "list of choices"),
        ({}, "is empty"),
    ],
)
def test_a_wrong_space_is_refused_before_any_training(sounds, tmp_path, space, cause):
    with pytest.raises(InputError, match=cause):
        fieldsense.search(sounds, tmp_path / "out", space=space)
    assert not (tmp_path / "out").exists()


def test_real_trials_of_terrain_prefer_the_rate_that_learns(sounds, tmp_path):
    config = SMALL_PUBLISHED | {"learning_rate": 1e-9, "network": {"widths": [16], "units": [16]}}
    options = {"model": "m1", "steps": 100, "config": config, "space": {"learning_rate": [0.01]}}
    found = fieldsense.search(sounds, tmp_path, trials=2, **options)
    assert found.best.score > found.attempts[0].score + 0.2


def test_segmentation_has_a_space_of_its_own(dataset, tmp_path):
    found = fieldsense.search(dataset, tmp_path, trials=2, steps=1, sensors="rgb", config=QUICK)
    assert "encoder_rate" in found.attempts[1].settings
    assert all(0 <= attempt.score <= 1 for attempt in found.attempts)
