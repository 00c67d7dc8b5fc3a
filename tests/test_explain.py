import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import typer
from PIL import Image
from test_report import Page
from tiny import CLASSES, save
from typer.testing import CliRunner

import fieldsense
from fieldsense.cli.explain import explain as command
from fieldsense.errors import InputError
from fieldsense.metrics.explanation import Change, changes
from fieldsense.metrics.trimap import WIDTHS
from fieldsense.reports.explanation import render_explanation
from fieldsense.workflows.explain import explain


def test_each_pixel_has_its_change():
    labels, own, other = np.array([[1, 1, 1, 1, 255], [1, 1, 255, 0, 255], [1, 0, 1, 2, 0]], np.uint8)
    names = "BOTH_RIGHT", "IMPROVED", "WORSENED", "BOTH_WRONG", "NO_LABEL"
    assert changes(labels, own, other).tolist() == [Change[name] for name in names]


def test_a_model_is_explained_with_the_scores_of_evaluate(trained, dataset, tmp_path):
    scored, report, out = (tmp_path / name for name in ("scores.json", "report.html", "page.html"))
    evaluation = fieldsense.evaluate(trained, dataset, json=scored, report=report, degradations=False)
    found = explain(trained, dataset, out, class_name="box")
    assert np.array_equal(found.own.scores.matrix, evaluation.scores.matrix)
    assert json.loads(scored.read_text())["trimap"] == [
        {"width": w, "miou": found.own.trimap[w]} for w in WIDTHS
    ]
    assert found.own.trimap[1] < found.own.trimap[32]
    assert len(found.frames) == 3
    for frame in found.frames:
        maps = frame.attribution
        assert frame.predicted[maps.point[::-1]] == CLASSES.index("box")
        assert list(maps.gates) == [4, 8, 16, 32]
        for by_sensor in maps.before, maps.gated, maps.receptive_field, *maps.gates.values():
            assert {name: one.shape for name, one in by_sensor.items()} == {
                "rgb": (64, 96),
                "depth": (64, 96),
            }
    assert "Trimap curve" in Page(report.read_text()).images
    assert {"Trimap curve", "depth, before fusion", "after fusion", "errors"} <= set(
        Page(out.read_text()).images
    )


def test_two_models_are_compared_by_the_names_of_their_classes(trained, dataset, tmp_path):
    other = shutil.copytree(trained, tmp_path / "<other>")
    manifest = json.loads((other / "model.json").read_text())
    (other / "model.json").write_text(json.dumps(manifest | {"classes": ["ground", "sky", "box"]}))
    found = explain(trained, dataset, tmp_path / "page.html", against=other)
    for frame in found.frames:
        assert np.array_equal(frame.other, np.array([1, 0, 2])[frame.predicted])
    counts = found.own.scores.matrix
    assert found.shares[Change.IMPROVED] == pytest.approx((counts[0, 0] + counts[1, 1]) / counts.sum())
    assert found.shares[Change.WORSENED] == pytest.approx((counts[0, 1] + counts[1, 0]) / counts.sum())
    gains = [
        np.sum(f.changes == Change.IMPROVED) - np.sum(f.changes == Change.WORSENED) for f in found.frames
    ]
    assert gains == sorted(gains, reverse=True)
    page = Page((tmp_path / "page.html").read_text())
    assert "other" not in page.tags
    drawn = np.array(page.images["improvement and errors"])
    assert np.array_equal((drawn == (0, 158, 96)).all(axis=2), found.frames[-1].changes == Change.IMPROVED)


def test_dead_sensors_are_left_out_in_words(trained, dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "data")
    for name in "depth/0030", "depth/0031", "rgb/0031":
        path = copy / "test" / f"{name}.png"
        save(path, np.zeros_like(np.array(Image.open(path))))
    half, none = explain(trained, copy, tmp_path / "page.html", frames="0030.png,0031").frames
    assert (list(half.attribution.before), half.attribution.after, half.attribution.gates) == (
        ["rgb"],
        None,
        {},
    )
    assert none.attribution is None
    text = " ".join(Page((tmp_path / "page.html").read_text()).texts)
    assert "depth was left out" in text
    assert "nothing is fused" in text


def test_what_a_model_lacks_is_said(trained, dataset):
    found = explain(trained, dataset, frames=["0030"])

    def text(**maps):
        frame = replace(
            found.frames[0], attribution=replace(found.frames[0].attribution, gated={}, gates={}, **maps)
        )
        return " ".join(Page(render_explanation(replace(found, frames=[frame]), {})).texts)

    assert all(words in text(before={}) for words in ("stacks its sensors", "No gate"))
    cmode = text(after=None, class_gates={"rgb": np.full(3, 0.123), "depth": np.full(3, 0.877)})
    assert all(words in cmode for words in ("fuses class scores", "12.3", "87.7"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_name": "bx"}, "Did you mean box"),
        ({"frames": "7"}, "such as 0030"),
        ({"against": "no"}, "no is not a model"),
    ],
)
def test_faults_are_named(trained, dataset, options, message):
    with pytest.raises(InputError, match=message):
        explain(trained, dataset, **options)


def test_the_command_keeps_a_file_that_is_not_its_own(trained, dataset, tmp_path):
    app, out = typer.Typer(), tmp_path / "mine.html"
    app.command()(command)
    out.write_text("mine")
    arguments = [str(trained), str(dataset), "--out", str(out), "--frames", "0032", "--class", "sky"]
    assert isinstance(CliRunner().invoke(app, arguments).exception, InputError)
    assert out.read_text() == "mine"
    assert CliRunner().invoke(app, [*arguments, "--force", "--sensors", "depth"]).exit_code == 0
    assert "Grad-CAM++ for sky" in out.read_text()
