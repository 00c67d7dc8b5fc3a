from functools import partial

from tiny import QUICK, on_one_engine
from tiny_map import QUICK_MAP
from tiny_motion import QUICK_MOTION
from tiny_sounds import QUICK_SOUND

import fieldsense
from fieldsense.datasets.world import write_localization, write_motion, write_segmentation, write_terrain
from fieldsense.metrics.evaluation import SYNTHETIC


def test_the_demo_runs_every_verb_on_three_sensors_and_marks_its_scores(tmp_path, monkeypatch):
    small = partial(write_segmentation, frames={"train": 16, "val": 3, "test": 3}, size=(96, 64))
    monkeypatch.setattr("fieldsense.workflows.demo.write_segmentation", small)
    monkeypatch.setattr(
        "fieldsense.workflows.demo.train",
        lambda *paths, **_: fieldsense.train(*paths, steps=50, config=QUICK),
    )
    evaluation = fieldsense.demo(out=tmp_path)
    assert evaluation.synthetic
    assert len(evaluation.subsets) == 7
    assert evaluation.scores.accuracy > 0.5
    assert SYNTHETIC in (tmp_path / "report.html").read_text()
    assert len(list((tmp_path / "predictions/overlays").iterdir())) == 3


def test_the_terrain_demo_hears_generated_wheels(tmp_path, monkeypatch):
    small = partial(write_terrain, recordings={"train": 3, "test": 1})
    monkeypatch.setattr("fieldsense.workflows.demo.write_terrain", small)
    monkeypatch.setattr("fieldsense.scoring.terrain.SAMPLE_WINDOWS", 1)
    monkeypatch.setattr(
        "fieldsense.workflows.demo.train",
        lambda *paths, **_: on_one_engine(fieldsense.train, *paths, steps=150, config=QUICK_SOUND),
    )
    evaluation = fieldsense.demo("terrain", tmp_path)
    assert evaluation.accuracy > 0.7
    assert evaluation.silent_pauses == evaluation.pauses > 0
    assert SYNTHETIC in (tmp_path / "report.html").read_text()
    assert "drive.flac" in (tmp_path / "predictions/predictions.csv").read_text()


def test_the_motion_demo_drives_past_carts(tmp_path, monkeypatch):
    small = partial(write_motion, sequences={"train": 4, "test": 1}, size=(96, 64), frames=3)
    monkeypatch.setattr("fieldsense.workflows.demo.write_motion", small)
    monkeypatch.setattr(
        "fieldsense.workflows.demo.train",
        lambda *paths, **_: on_one_engine(fieldsense.train, *paths, steps=30, config=QUICK_MOTION),
    )
    evaluation = fieldsense.demo("motion", tmp_path)
    assert (evaluation.classes[-1], len(evaluation.subsets)) == ("cart", 4)
    assert evaluation.static_iou > 0.5
    assert SYNTHETIC in (tmp_path / "report.html").read_text()
    assert (tmp_path / "predictions/test-000/overlay.mp4").stat().st_size


def test_the_localization_demo_finds_another_pass_over_the_trail(tmp_path, monkeypatch):
    small = partial(write_localization, passes={"train": 2, "test": 1}, size=(192, 144), frames=5)
    monkeypatch.setattr("fieldsense.workflows.demo.write_localization", small)
    monkeypatch.setattr(
        "fieldsense.workflows.demo.train",
        lambda *paths, **_: on_one_engine(fieldsense.train, *paths, config=QUICK_MAP),
    )
    evaluation = fieldsense.demo("localization", tmp_path)
    assert evaluation.scores.median_m < 0.1
    assert SYNTHETIC in (tmp_path / "report.html").read_text()
    assert (tmp_path / "predictions/test-00/poses.txt").stat().st_size
