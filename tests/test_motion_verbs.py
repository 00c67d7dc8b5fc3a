import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from tiny import on_one_engine, without_pytorch
from tiny_motion import QUICK_MOTION, WALL_M, scene
from typer.testing import CliRunner

import fieldsense
from fieldsense.cli.main import app
from fieldsense.errors import InputError
from fieldsense.streams.video import Video, writing_video
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

FRAMES = list(scene(77))
DEPTH = np.linspace(WALL_M, WALL_M + 0.1, 96, dtype=np.float32)[None].repeat(64, axis=0)
PUBLISHED = QUICK_MOTION | {"network": {"encoder": "test_resnet", "narrow": 16}, "batch_size": 2}


def iou(said, truth):
    return (said & (truth == 1)).sum() / (said | (truth == 1)).sum()


def mask(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize(
    ("given", "ego"), [((), "flow"), (("depth",), "depth"), (("depth", "pose"), "odometry")]
)
def test_the_moving_box_is_told_from_the_parked_one(watching, given, ego):
    model, buffer, results = fieldsense.load(watching), np.empty_like(FRAMES[0][0]), []
    for time, (rgb, *_, pose) in enumerate(FRAMES):
        buffer[:] = rgb  # drivers reuse their buffers
        results.append(
            model(rgb=buffer, stamp=time / 10, **{key: {"depth": DEPTH, "pose": pose}[key] for key in given})
        )
    assert (results[0].ego, results[0].moving.any()) == (None, False)
    assert (results[-1].ego, results[-1].moving.dtype) == (ego, bool)
    assert iou(results[-1].moving, FRAMES[-1][1]) > 0.7
    assert iou(results[-1].labels == model.classes.index("box"), FRAMES[-1][2]) > 0.7


def test_a_stereo_pair_gives_depth_unless_its_eyes_are_swapped(watching):
    camera = {"fx": 100, "fy": 100, "cx": 47.5, "cy": 31.5, "baseline": 0.2}
    for shift, ego, faults in (-5, "depth", {}), (5, "flow", {"right": "unmatched"}):
        model = fieldsense.load(watching, camera=camera)
        *_, last = (model(rgb, right=np.roll(rgb, shift, axis=1)) for rgb, *_ in FRAMES)
        assert (last.ego, last.faults) == (ego, faults)
        assert iou(last.moving, FRAMES[-1][1]) > 0.7


def test_a_gap_a_dead_frame_another_size_or_reset_pairs_nothing(watching):
    model, rgb = fieldsense.load(watching), FRAMES[0][0]
    stamps = [0, 0.1, 0.2, 5, 5.1, 1, 1.1]
    assert [bool(model(rgb, stamp=t).ego) for t in stamps] == [False, True, True, False, True, False, True]
    dead = model(0 * rgb)
    assert (dead.ego, dead.faults, set(dead.labels.ravel())) == (None, {"rgb": "black"}, {255})
    assert [bool(model(frame).ego) for frame in (rgb, rgb, rgb.repeat(2, 0).repeat(2, 1))] == [
        False,
        True,
        False,
    ]
    model.reset()
    assert model(rgb).ego is None
    blind = model(rgb, depth=0 * DEPTH)
    assert (blind.ego, blind.faults, blind.moving.any()) == ("flow", {"depth": "invalid"}, False)


@pytest.mark.parametrize(
    "options", [{"pose": np.ones((4, 4))}, {"flow": np.zeros((2, 64, 96))}, {"stamp": np.inf}]
)
def test_a_wrong_argument_is_refused(watching, options):
    with pytest.raises(InputError):
        fieldsense.load(watching)(FRAMES[0][0], **options)


def test_evaluate_scores_what_predict_writes(watching, sequences, tmp_path):
    files = {"json": tmp_path / "scores.json", "report": tmp_path / "report.html"}
    found = fieldsense.evaluate(watching, sequences, **files)
    assert min(found.moving_iou, found.miou, *found.subsets.values()) > 0.7
    assert (len(found.subsets), list(found.ranges)) == (4, [20, 40, 60])
    assert max(found.false_alarms.values()) < 0.01
    assert json.loads(files["json"].read_text())["classes"]["box"]["moving_iou"] > 0.6
    assert "Worst: test" in files["report"].read_text()

    assert fieldsense.predict(watching, sequences / "test", tmp_path / "out", overlays=True).frames == 10
    said, truth = (
        [mask(p) for p in sorted(root.glob("*/motion/*"))] for root in (tmp_path / "out", sequences / "test")
    )
    assert iou(np.array(said) == 1, np.array(truth)) == pytest.approx(found.moving_iou)
    assert iou(said[0] == 1, truth[0]) > 0.5
    assert (
        len(list((tmp_path / "out/test0/labels").iterdir()))
        == len(list(Video(tmp_path / "out/test0/overlay.mp4")))
        == 5
    )
    fieldsense.predict(watching, sequences / "test/test0/rgb", tmp_path / "out", overlays=True)


def test_predict_takes_a_video_and_needs_no_pytorch(watching, tmp_path):
    with writing_video(tmp_path / "drive.mp4", (384, 256), 10) as add:
        for rgb, *_ in FRAMES:
            add(rgb)
    assert without_pytorch("predict", watching, tmp_path / "drive.mp4", tmp_path)
    assert iou(mask(tmp_path / "drive/motion/000004.png")[2::4, 2::4] == 1, FRAMES[4][1]) > 0.6


def test_predict_names_a_broken_frame_and_spares_labels(watching, sequences, tmp_path):
    data = shutil.copytree(sequences, tmp_path / "data")
    (data / "test/test0/rgb/002.png").write_text("x")
    result = CliRunner().invoke(
        app, ["predict", str(watching), str(data / "test"), "--out", str(tmp_path / "out")]
    )
    assert (result.exit_code, "002.png is damaged" in result.stderr) == (1, True)
    assert len(list((tmp_path / "out").glob("*/motion/*"))) == 9
    for source, out, cause in [
        ("test", "test", "own frames"),
        ("test", "train", "own frames"),
        ("", "x", "one split"),
    ]:
        with pytest.raises(InputError, match=cause):
            fieldsense.predict(watching, data / source, data / out, force=True)


def test_the_command_line_prints_each_result(watching, sequences, tmp_path):
    for words, shown in [
        (["check", sequences, "--sheet", tmp_path / "sheet.png"], "with poses"),
        (["evaluate", watching, sequences, "--no-degradations"], "Moving IoU"),
    ]:
        result = CliRunner().invoke(app, list(map(str, words)))
        assert (result.exit_code, shown in result.stdout) == (0, True), result.output
    timings = fieldsense.bench(watching, size="128x64", engine="onnxruntime", seconds=0.01).timings
    assert [one.sensors for one in timings] == [("rgb",), ("rgb", "depth")]


def test_smsnet_pp_streams_with_the_features_that_it_kept(sequences, tmp_path):
    config = PUBLISHED | {"flow": "stored", "movable": ["box"]}
    on_one_engine(fieldsense.train, sequences, tmp_path / "m", model="smsnet++", steps=17, config=config)
    model, calls = fieldsense.load(tmp_path / "m"), []
    graph = model.graph
    model.graph = lambda inputs, outputs: calls.append((inputs, outputs)) or graph(inputs, outputs)
    results = [model(rgb, flow=flow) for rgb, _, _, flow, _ in FRAMES[:3]]
    assert [outputs[0] for _, outputs in calls] == ["first_0", "odds", "odds", "odds"]
    assert not results[2].moving[results[2].labels == 0].any()
    previous, x = (normalise(torch.tensor(frame[0][None])) for frame in FRAMES[1:3])
    classes = load_network(tmp_path / "m")(
        x, torch.tensor(calls[-1][0]["cues"]).permute(0, 3, 1, 2), previous
    )[1]
    assert np.mean(classes[0].argmax(0).numpy() == results[2].labels) > 0.995
    with pytest.raises(InputError, match="stored flow"):
        model(FRAMES[3][0])


@pytest.mark.filterwarnings("ignore")
def test_smsnet_on_flow_alone_keeps_its_onnx_flow_model(sequences, tmp_path):
    class Constant(torch.nn.Module):
        def forward(self, first, second):
            return (first + second)[:, :2] * 0 + torch.tensor([2.0, 0])[:, None, None]

    torch.onnx.export(
        Constant(), (torch.zeros(1, 3, 64, 96), torch.ones(1, 3, 64, 96)), tmp_path / "f.onnx", dynamo=False
    )
    config = PUBLISHED | {
        "flow": tmp_path / "f.onnx",
        "network": {"semantic": None, "narrow": 16},
        "cache_gb": 0,
    }
    made = on_one_engine(
        fieldsense.train,
        sequences,
        tmp_path / "m",
        model="smsnet",
        steps=3,
        config=config,
        recipe="thesis",
        size="96x64",
    )
    (tmp_path / "f.onnx").unlink()
    model = fieldsense.load(tmp_path / "m")
    assert (made.flow, made.classes, model(FRAMES[0][0]).labels) == ("onnx", (), None)
    seen = model.observer.see(FRAMES[0][0]).observation
    assert np.allclose(model.observer.pairer.with_flow(seen, seen).flow, (2, 0))


def test_a_segmentation_model_gives_classes_to_data_that_has_none(trained, sequences, tmp_path):
    data = shutil.copytree(sequences, tmp_path / "data", ignore=shutil.ignore_patterns("labels"))
    (data / "test/test0/rgb/000.png").write_text("training never reads this")
    config = {"device": "cpu", "batch_size": 2, "check_frames": 1}
    made = on_one_engine(fieldsense.train, data, tmp_path / "m", start_from=trained, steps=2, config=config)
    assert made.classes == ("sky", "ground", "box")
    alone, beside = (
        fieldsense.load(folder, "onnxruntime-fp32")(rgb=FRAMES[0][0]) for folder in (trained, tmp_path / "m")
    )
    assert np.mean(alone.labels == beside.labels) > 0.999


def test_fine_tuning_learns_new_classes_keeps_its_settings_and_survives_odd_frames(sequences, tmp_path):
    config = PUBLISHED | {"movable": ["box"], "suppress": False}
    on_one_engine(fieldsense.train, sequences, tmp_path / "a", model="smsnet", steps=17, config=config)
    data = shutil.copytree(sequences, tmp_path / "data")
    (data / "dataset.yaml").write_text((data / "dataset.yaml").read_text().replace("wall", "hedge"))
    for path in data.glob("train/train0/*/00[34].png"):
        Image.open(path).resize((128, 64), Image.Resampling.NEAREST).save(path)
    made = on_one_engine(
        fieldsense.train, data, tmp_path / "b", start_from=tmp_path / "a", steps=17, config=PUBLISHED
    )
    assert (made.classes, made.movable, made.suppress) == (("hedge", "box"), ("box",), False)
    assert json.loads((tmp_path / "b/history.json").read_text())[0]["stage"] == "semantic"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "smsnet+"}, "Did you mean"),
        ({"sensors": "rgb"}, "Leave out --sensors"),
        ({"config": QUICK_MOTION | {"movable": ["boxx"]}}, "Did you mean box"),
        ({"config": QUICK_MOTION | {"flow": "raft"}}, "no file raft"),
        (
            {"model": "smsnet", "config": {"pretrained": False, "network": {"warp": ["res9"]}}},
            "warp is one of",
        ),
    ],
)
def test_train_refuses_what_cannot_work(sequences, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fieldsense.train(sequences, tmp_path / "m", steps=1, **options)
