"""Derived sensors, from a data set's description to a model that computes them itself."""

import json
import shutil

import cv2
import numpy as np
import onnx
import onnx.parser
import pytest
from test_train import task
from tiny import QUICK, make_dataset, on_one_engine, save

import fieldsense
from fieldsense import InputError
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.formats.images import read_image
from fieldsense.runtime.folder import read_manifest
from fieldsense.sensors.derived import Deriver
from fieldsense.sensors.hha import hha
from fieldsense.sensors.spec import Sensor
from fieldsense.training.segmentation.batches import Frames

_HEAD = "task: segmentation\nclasses: [sky, ground, box]\n"
_STEREO = "camera: {fx: 100, fy: 100, cx: 48, cy: 32, baseline: 0.2}\n"


def describe(root, sensors, more=""):
    (root / "dataset.yaml").write_text(f"{_HEAD}{more}sensors: {sensors}\n")
    return root


def frame(root, *sensors):
    return {name: read_image(min((root / "test" / name).iterdir())) for name in sensors}


def depth_model(path):
    """A stand-in whose metres are the red level / 50."""
    body = "i = Constant <value_int = 0> () k = Constant <value_float = 50.0> ()"
    body += " red = Gather <axis = 1> (image, i) depth = Div (red, k)"
    text = f"g (float[1, 3, 64, 96] image) => (float[1, 64, 96] depth) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'), path)


def add_stereo(root, shift=8):
    """Texture on the left eye, and a right eye that sees all of it at 100 * 0.2 / shift metres."""
    rng = np.random.default_rng(0)
    for path in sorted(root.glob("*/rgb/*.png")):
        left = read_image(path)
        grain = cv2.resize(rng.uniform(-40, 40, (32, 48)), left.shape[1::-1])[..., None]
        left = (left + grain).clip(0, 255).astype(np.uint8)
        save(path, left)
        save(path.parent.parent / "right" / path.name, np.roll(left, -shift, axis=1))


@pytest.fixture
def rig(tmp_path):
    return make_dataset(tmp_path / "data", ("rgb", "nir", "depth"), {"train": 6, "test": 2}, (96, 64))


@pytest.fixture(scope="module")
def derived_model(tmp_path_factory):
    """A network of rgb, hha from a depth model, and ndvi."""
    folder = tmp_path_factory.mktemp("derived")
    root = make_dataset(folder / "data", ("rgb", "nir"), {"train": 12, "val": 3, "test": 3}, (96, 64))
    depth_model(root / "d.onnx")
    describe(root, "{depth: {derive: monocular, model: d.onnx, output: metres, pixels: 0..255}}")
    on_one_engine(fieldsense.train, root, folder / "model", sensors="rgb,hha,ndvi", steps=60, config=QUICK)
    (root / "d.onnx").unlink()  # the model has its own copy
    return describe(root, "{}"), folder / "model"


@pytest.mark.parametrize(
    ("sensors", "asked", "stored", "inputs"),
    [
        ("", "rgb,hha", "rgb,depth", "rgb,hha"),
        ("", "ndvi", "rgb,nir", "ndvi"),
        ("", "jet,nrg,depth", "rgb,nir,depth", "jet,nrg,depth"),
        ("", None, "rgb,nir,depth", "rgb,nir,depth"),
        ("hha: {}, evi: {}", None, "rgb,nir,depth", "rgb,hha,evi"),
        ("dense: {derive: filled}, hha: {from: dense}", None, "rgb,nir,depth", "rgb,nir,hha"),
        ("heat: {derive: jet, from: nir}", "heat", "nir", "heat"),
    ],
)
def test_names_and_yaml_choose_the_sensors(rig, sensors, asked, stored, inputs):
    describe(rig, f"{{depth: {{scale: 0.001}}, {sensors}}}")
    data = SegmentationData(rig, asked and asked.split(","))
    assert ",".join(sensor.name for sensor in data.sensors) == stored
    assert ",".join(data.inputs) == inputs


def test_stored_files_come_before_a_derivation(rig):
    for split in "train", "test":
        shutil.copytree(rig / split / "nir", rig / split / "ndvi")
    data = SegmentationData(rig, ["ndvi"])
    assert not data.derived
    assert not data.sensors[0].is_photo


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ("x: {derive: hha, from: nir}", "x needs depth in metres, which nir is not"),
        ("x: {derive: hha, from: dept}", "Did you mean depth"),
        ("x: {derive: jet, from: y}, y: {derive: filled, from: x}", "derived from itself"),
        ("x: {from: nir}", "no method"),
        ("x: {derive: stereo, from: rgb}", "reads left and right"),
        ("x: {derive: stereo, from: [rgb, nir]}", "baseline"),
        ("x: {derive: monocular, model: d.onnx}", "output: metres"),
        ("x: {derive: monocular, model: none.onnx, output: metres}", "none.onnx cannot be opened"),
        ("x: {derive: jet, scale: 1}", "`scale` describes files"),
        ("x: {derive: ndvi, from: {infrared: nir}}", "reads no infrared"),
        ("x: {drive: ndvi}", "Did you mean derive"),
    ],
)
def test_what_cannot_be_derived_is_refused(rig, sensors, message):
    with pytest.raises(InputError, match=message):
        SegmentationData(describe(rig, f"{{depth: {{scale: 0.001}}, {sensors}}}"))


def test_twelve_bits_need_their_white_level(rig):
    for path in rig.glob("*/nir/*.png"):
        save(path, read_image(path)[..., 0].astype(np.uint16) * 16)
    with pytest.raises(InputError, match="white: 4095"):
        SegmentationData(rig, ["ndvi"])
    data = SegmentationData(describe(rig, "{nir: {white: 4080}}"), ["ndvi"])
    readings = data.read(data.frames("test")[0]).readings
    nir, red = readings["nir"][..., 0] / 16, readings["rgb"][..., 0]
    made = Deriver([*data.sensors, *data.derived], {}, 1)(readings, None)["ndvi"][..., 0]
    assert np.abs(made - (127.5 + 127.5 * (nir - red) / (nir + red))).max() <= 0.51


def test_training_and_the_robot_give_the_network_the_same_pictures(derived_model):
    root, folder = derived_model
    model, data = fieldsense.load(folder), SegmentationData(root)
    manifest, first = model.manifest, data.frames("test")[0]
    derive = Deriver([*manifest.sensors, *manifest.derived], {"depth": folder / "depth-model-0.onnx"}, 1)
    trained_on = Frames(data, [first], manifest, derive, 0).encoded(0)
    pixels = frame(root, "rgb", "nir")
    given, _ = model.encoded(model.read(pixels), {}, manifest.size)
    assert all(np.array_equal(a, b) for a, b in zip(trained_on, given.values(), strict=True))
    assert np.array_equal(given[1], hha(pixels["rgb"][..., :1] / np.float32(50), None))


def test_the_model_takes_stored_sensors_and_outlives_one(derived_model):
    root, folder = derived_model
    model, pixels = fieldsense.load(folder), frame(root, "rgb", "nir")
    assert (model.sensors, model.inputs) == (("rgb", "nir"), ("rgb", "hha", "ndvi"))
    assert model(pixels).sensors == ("rgb", "nir")
    without = model(rgb=pixels["rgb"], nir=0 * pixels["nir"])
    assert (without.sensors, without.faults) == (("rgb",), {"nir": "black"})
    assert (model(nir=pixels["nir"]).labels == 255).all()
    with pytest.raises(InputError, match=r"computes ndvi itself\. Give rgb and nir"):
        model(ndvi=pixels["nir"])
    no_red = model(rgb=pixels["rgb"] * np.uint8([0, 1, 1]), nir=pixels["nir"])
    assert no_red.faults == {"depth": "invalid"}


def test_every_verb_takes_a_model_of_derived_sensors(derived_model, tmp_path):
    root, folder = derived_model
    scored = fieldsense.evaluate(folder, root, report=tmp_path / "r.html", degradations=False)
    assert scored.miou > 0.7
    assert list(scored.subsets) == [("rgb", "nir"), ("rgb",)]
    assert fieldsense.predict(folder, root / "test", tmp_path / "p", sensors="hha", overlays=True).frames == 3
    shutil.copytree(root / "test" / "nir", tmp_path / "only" / "nir")
    with pytest.raises(InputError, match="cannot work from nir"):
        fieldsense.predict(folder, tmp_path / "only", tmp_path / "p")
    timed = fieldsense.bench(folder, engine="onnxruntime-fp32", seconds=0.01)
    assert [timing.sensors for timing in timed.timings] == [("rgb", "nir"), ("rgb",)]
    (shown,) = fieldsense.explain(folder, root, tmp_path / "e.html", frames="0015").frames
    assert list(shown.attribution.receptive_field) == ["rgb", "hha", "ndvi"]


def test_a_damaged_derivation_is_refused(derived_model, tmp_path):
    folder = shutil.copytree(derived_model[1], tmp_path / "model")
    document = json.loads((folder / "model.json").read_text())
    document["derived"].reverse()
    (folder / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        read_manifest(folder)


def test_stereo_depth_is_probed_and_exchanged_eyes_are_refused(rig):
    add_stereo(rig)
    data = SegmentationData(describe(rig, "{z: {derive: stereo}}", _STEREO), ["z"])
    assert np.mean(data.derived[0].span) == pytest.approx(2.5, abs=0.5)
    with pytest.raises(InputError, match="Swap the two"):
        SegmentationData(describe(rig, "{z: {derive: stereo, from: [right, rgb]}}", _STEREO), ["z"])


def test_fine_tuning_needs_no_yaml_and_follows_a_new_white_level(derived_model, rig):
    for path in rig.glob("*/nir/*.png"):
        save(path, read_image(path)[..., 0].astype(np.uint16) * 16)
    before = read_manifest(derived_model[1])
    after = task(describe(rig, "{nir: {white: 4095}}"), {}, start=derived_model[1]).manifest
    assert (after.inputs, after.derived[:2]) == (before.inputs, before.derived[:2])
    assert after.derived[2].whites == {"nir": 4095, "rgb": 255}


def test_a_warm_up_on_black_frames_compiles_for_estimated_depth_too(derived_model):
    model, pixels = fieldsense.load(derived_model[1]), frame(derived_model[0], "rgb", "nir")
    model({name: 0 * one for name, one in pixels.items()})
    compiled = model.graph._compiled.cache_info().misses
    model(pixels)
    model(rgb=pixels["rgb"] * np.uint8([0, 1, 1]), nir=pixels["nir"])
    assert model.graph._compiled.cache_info().misses == compiled


def test_a_sensor_that_was_learnt_from_files_is_not_left_out_in_silence(trained, rig):
    add_stereo(rig)
    with pytest.raises(InputError, match="learnt from files of depth"):
        fieldsense.evaluate(trained, describe(rig, "{depth: {derive: stereo}}", _STEREO))


def test_named_bands_come_before_folders(rig):
    shutil.copytree(rig / "train" / "nir", rig / "train" / "red")
    (ndvi,) = SegmentationData(describe(rig, "{ndvi: {from: [nir, rgb]}}"), ["ndvi"]).derived
    assert ndvi.sources == {"nir": "nir", "rgb": "rgb"}


def test_light_does_not_change_a_picture_of_a_measurement():
    assert Sensor(name="rgb").is_photo
    assert not any(Sensor(name=name).is_photo for name in ("hha", "HHA", "evi_color", "depth"))
    assert Sensor(name="device").is_photo
