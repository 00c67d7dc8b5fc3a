import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from tiny import save
from torchmetrics.functional.classification import multiclass_jaccard_index

import fieldsense
from fieldsense.cli.main import main
from fieldsense.errors import InputError


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fieldsense", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "data")


def masks(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))])


def without(modules, *words):
    """Run the command line as if these modules were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); import fieldsense.__main__"
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)


def test_evaluate_scores_what_predict_writes(cli, trained, dataset, tmp_path):
    assert cli("predict", trained, dataset / "test", "--out", tmp_path, "--overlays", "--confidence")[0] == 0
    status, out, _ = cli(
        "evaluate", trained, dataset, "--json", tmp_path / "s.json", "--report", tmp_path / "r.html"
    )
    predicted, truth = (torch.tensor(masks(folder / "labels")) for folder in (tmp_path, dataset / "test"))
    miou = multiclass_jaccard_index(predicted.long(), truth.long(), 3, ignore_index=255).item()
    scores = json.loads((tmp_path / "s.json").read_text())
    assert (status, scores["split"]) == (0, "test")
    assert scores["miou"] == pytest.approx(miou, abs=1e-5)
    assert f"{100 * miou:.1f}" in out
    assert f"{100 * miou:.1f}" in (tmp_path / "r.html").read_text()
    assert [row["sensors"] for row in scores["subsets"]] == [["rgb", "depth"], ["rgb"], ["depth"]]
    assert min(row["miou"] for row in scores["subsets"]) > 0.7
    assert len({row["degradation"] for row in scores["degradations"]}) == 7
    assert scores["calibration_error"] < 0.05
    assert Image.open(next((tmp_path / "labels").iterdir())).mode == "P"
    assert len(list((tmp_path / "overlays").iterdir())) == len(masks(tmp_path / "confidence")) == 6


def test_flips_and_scales_are_brought_back_into_place(trained, dataset):
    scored = fieldsense.evaluate(trained, dataset, flip=True, scales=[0.9, 1, 1.25], degradations=False)
    assert "x1.25 flipped" in scored.augmentation
    assert 0 < abs(scored.miou - scored.subsets["rgb", "depth"]) < 0.05


def test_a_data_set_is_read_in_its_own_units_and_class_order(trained, dataset, copy, tmp_path):
    for path in (copy / "test/depth").iterdir():
        save(path, np.asarray(Image.open(path)) * 5)
    text = "task: segmentation\nclasses: {box: 2, sky: 0, ground: 1}\nsensors: {depth: {scale: 0.0002}}"
    (copy / "dataset.yaml").write_text(text)
    scores, written = [], []
    for number, root in enumerate([dataset, copy]):
        scores.append(fieldsense.evaluate(trained, root, sensors="depth", degradations=False).miou)
        fieldsense.predict(trained, root / "test", tmp_path / str(number), sensors="depth")
        written.append(masks(tmp_path / str(number) / "labels"))
    assert scores[1] == pytest.approx(scores[0], abs=0.002)
    assert np.mean(written[0] == written[1]) > 0.999


def test_labels_are_scored_at_their_own_resolution(trained, copy):
    for path in (copy / "test/labels").iterdir():
        save(path, np.asarray(Image.open(path)).repeat(2, 0).repeat(2, 1))
    assert fieldsense.evaluate(trained, copy, degradations=False).scores.pixels.sum() == 6 * 192 * 126


def test_predict_names_a_corrupt_file_and_does_the_rest(cli, trained, copy, tmp_path):
    (copy / "test/rgb/0031.png").write_bytes(b"broken")
    (copy / "test/depth/0032.png").unlink()
    save(copy / "test/rgb/0033.png", np.zeros((64, 96, 3), np.uint8))
    status, _, err = cli("predict", trained, copy / "test", "--out", tmp_path / "out")
    assert status == 1
    assert "0031.png" in err
    assert "rgb was left out of 1 of 5 frames: black" in err
    assert "depth was left out of 1 of 5 frames: no file" in err
    assert len(masks(tmp_path / "out/labels")) == 5


def test_predict_takes_a_video_and_a_single_file(trained, dataset, tmp_path):
    photos = sorted((dataset / "test/rgb").iterdir())
    video = cv2.VideoWriter(str(tmp_path / "drive.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 64))
    for path in photos:
        video.write(cv2.imread(str(path)))
    video.release()
    fieldsense.predict(trained, tmp_path / "drive.avi", tmp_path / "video")
    fieldsense.predict(trained, photos[0], tmp_path / "one")
    truth = masks(dataset / "test/labels")
    assert np.mean(masks(tmp_path / "video/labels") == truth) > 0.85
    assert np.mean(masks(tmp_path / "one/labels") == truth[:1]) > 0.85


def test_predict_replaces_only_its_own_files(trained, dataset, copy, tmp_path):
    for _ in range(2):
        assert fieldsense.predict(trained, copy / "test", tmp_path / "out").frames == 6
    shutil.copytree(copy / "test/labels", tmp_path / "mine/labels")
    with pytest.raises(InputError, match="--force"):
        fieldsense.predict(trained, copy / "test", tmp_path / "mine")
    with pytest.raises(InputError, match="data set's own"):
        fieldsense.predict(trained, copy / "test", copy / "test", force=True)
    for folder in tmp_path / "mine", copy / "test":
        assert np.array_equal(masks(folder / "labels"), masks(dataset / "test/labels"))


def test_predict_knows_a_split_by_its_frames_too(trained, dataset, copy):
    (copy / "dataset.yaml").rename(copy / "forest.yaml")
    with pytest.raises(InputError, match="data set's own"):
        fieldsense.predict(trained, dataset / "test", copy / "test", force=True)


def test_bench_times_every_sensor_at_the_size_asked(cli, trained, tmp_path, monkeypatch):
    results = []
    monkeypatch.setattr(
        "fieldsense.workflows.segmentation.bench.timings_ms", lambda f, _: results.append(f()) or np.ones(1)
    )
    status, out, _ = cli("bench", trained, "--size", "160x64", "--json", tmp_path / "b.json")
    timings = json.loads((tmp_path / "b.json").read_text())["timings"]
    assert status == 0
    assert timings[0]["engine"] == fieldsense.load(trained).engine
    assert timings[0]["engine"] in out
    assert [list(result.sensors) for result in results] == [timing["sensors"] for timing in timings]
    assert {(result.logits.size, result.labels.shape) for result in results} == {((160, 64), (64, 160))}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere --out new", "nowhere does not exist"),
        ("train DATA --out new --minutes 1 --steps 5", "not both"),
        ("train DATA --out new --steps 0", "above 0"),
        ("train DATA --out new --size big", "WxH"),
        ("train DATA --out new --sensors rgb,dept", "Did you mean depth"),
        ("train DATA --out new --recipe paper", "thesis"),
        ("evaluate DATA DATA", "is not a model"),
        ("evaluate MODEL DATA --split tset", "Did you mean test"),
        ("evaluate MODEL DATA --report mine.txt", "--force"),
        ("predict MODEL DATA --out new", "one split"),
        ("predict MODEL DATA/test --out new --engine opnvino", "Did you mean openvino"),
        ("predict MODEL DATA/test --out new --scale depth=-1", "above 0"),
        ("demo --out .", "not from an earlier demo"),
        ("demo --task smell", "segmentation"),
    ],
)
def test_a_users_fault_is_a_short_message_and_status_2(
    cli, trained, dataset, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("mine")
    status, _, err = cli(
        *(w.replace("DATA", str(dataset)).replace("MODEL", str(trained)) for w in command.split())
    )
    assert status == 2
    assert message in err
    assert len(err.splitlines()) <= 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_help_loads_no_heavy_library():
    shown = without(["torch", "numpy", "cv2", "pydantic"], "--help")
    assert shown.returncode == 0
    assert "predict" in shown.stdout


def test_the_robots_install_predicts_and_evaluates_and_says_what_training_needs(trained, dataset, tmp_path):
    extra = ["torch", "timm", "lightning", "nncf", "safetensors", "scipy", "tensorboard"]
    assert without(extra, "predict", trained, dataset / "test", "--out", tmp_path).returncode == 0
    assert without(extra, "evaluate", trained, dataset, "--report", tmp_path / "r.html").returncode == 0
    refused = without(extra, "train", dataset, "--out", tmp_path / "model")
    assert refused.returncode == 2
    assert ".[train]" in refused.stderr


def test_running_a_model_opens_no_socket_and_leaves_no_telemetry_id(trained, dataset, tmp_path):
    code = f"""
import sys, fieldsense
events = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and events.append(event))
for engine in "openvino", "onnxruntime":
    fieldsense.predict({str(trained)!r}, {str(dataset / "test")!r}, {str(tmp_path / "out")!r}, engine=engine)
print(events)
"""
    home = tmp_path / "home"
    home.mkdir()
    assert subprocess.check_output([sys.executable, "-c", code], env={"HOME": str(home)}).strip() == b"[]"
    assert [path for path in home.rglob("*") if path.is_file() and "fieldsense" not in path.parts] == []
