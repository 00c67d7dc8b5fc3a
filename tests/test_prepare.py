"""`prepare`, and a stored registration in training and on the robot."""

import shutil

import cv2
import numpy as np
import pytest
from tiny import QUICK, make_dataset, on_one_engine, real_data, save
from typer.testing import CliRunner

import fieldsense
from fieldsense import InputError
from fieldsense.cli.main import app
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.formats.images import read_image, write_exactly
from fieldsense.sensors.hha import hha

_LEFT, _TOP = 20, 12


def scene(seed):
    rng, picture = np.random.default_rng(seed), np.full((220, 300), 128, np.uint8)
    for _ in range(300):
        corners = rng.integers(0, (300, 220)) + rng.integers(-14, 14, (3, 2))
        cv2.fillPoly(picture, [corners], int(rng.integers(30, 256)), cv2.LINE_AA)
    return picture


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    """A 240x180 camera, and a wider one whose view begins at (_LEFT, _TOP) of the first's."""
    root = tmp_path_factory.mktemp("shifted") / "data"
    for number, split in enumerate(["train"] * 3 + ["val", "test"]):
        whole, name = scene(number), f"{number}.png"
        save(root / split / "rgb" / name, whole[:180, :240, None].repeat(3, axis=2))
        save(root / split / "nir" / name, whole[_TOP : _TOP + 180, _LEFT : _LEFT + 270])
        save(root / split / "labels" / name, (whole[:180, :240] > 128).astype(np.uint8))
    camera = "camera: {fx: 200, fy: 200, cx: 120, cy: 90}"
    (root / "dataset.yaml").write_text(f"task: segmentation\nclasses: [dark, light]\n{camera}\n")
    return root


@pytest.fixture(scope="module")
def registered(shifted):
    fieldsense.prepare(shifted, shifted.parent / "prepared", sensors="rgb,nir,ndvi", register="nir")
    return shifted.parent / "prepared"


def test_a_prepared_data_set_holds_what_training_would_compute(dataset, tmp_path):
    done = fieldsense.prepare(dataset, tmp_path / "out", sensors="rgb,depth,hha")
    assert (done.frames, done.failed) == (36, [])
    before, after = SegmentationData(dataset), SegmentationData(tmp_path / "out")
    assert (after.classes, after.colors, after.splits) == (before.classes, before.colors, before.splits)
    old, new = (data.read(data.frames("test")[0]) for data in (before, after))
    assert np.array_equal(old.labels, new.labels)
    assert all(np.array_equal(reading, new.readings[name]) for name, reading in old.readings.items())
    assert np.array_equal(new.readings["hha"], hha(old.readings["depth"], None))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_every_bit_is_written(tmp_path, dtype, channels):
    pixels = np.random.default_rng(0).uniform(0, 255 if dtype == "uint8" else 65535, (5, 7, channels))
    write_exactly(tmp_path, "a.b", pixels.astype(dtype))
    (path,) = tmp_path.iterdir()
    assert path.stem == "a.b"
    assert np.array_equal(read_image(path), pixels.astype(dtype))


def test_frames_labels_and_camera_are_cropped_to_the_overlap(registered):
    data = SegmentationData(registered)
    sample = data.read(data.frames("test")[0])
    rgb, nir = sample.readings["rgb"][..., 0], sample.readings["nir"][..., 0]
    width, height = sample.size
    assert (width, height) == pytest.approx((240 - _LEFT, 180 - _TOP), abs=1)
    assert np.array_equal(rgb, scene(4)[180 - height : 180, 240 - width : 240])
    assert np.array_equal(sample.labels, rgb > 128)
    assert cv2.absdiff(rgb, nir).mean() < 1.5
    assert (data.camera.cx, data.camera.cy, data.camera.size) == (width - 120, height - 90, sample.size)


def test_a_model_keeps_the_registration_and_applies_it_once(shifted, registered, tmp_path):
    with pytest.raises(InputError, match="prepare --register nir"):
        fieldsense.train(shifted, tmp_path / "m", steps=2, config=QUICK)
    on_one_engine(
        fieldsense.train,
        registered / "unregistered.yaml",
        tmp_path / "m",
        sensors="nir,ndvi",
        steps=2,
        config=QUICK,
    )
    model = fieldsense.load(tmp_path / "m")
    pixels = {name: read_image(shifted / "test" / name / "4.png") for name in model.sensors}
    aligned = model.aligned(model.read(pixels), (240, 180))
    assert cv2.absdiff(aligned["rgb"][..., 0], aligned["nir"][..., 0])[_TOP + 1 :, _LEFT + 1 :].mean() < 1.5
    assert (aligned["ndvi"][:, : _LEFT - 1] == 128).all()
    assert model(nir=pixels["nir"]).labels.shape == (180, 240)
    for number, source in enumerate([registered, shifted, registered / "unregistered.yaml"]):
        assert fieldsense.predict(tmp_path / "m", source / "test", tmp_path / str(number)).frames == 1
    with pytest.raises(InputError, match="registers nir"):
        fieldsense.train(shifted, tmp_path / "n", steps=2, start_from=tmp_path / "m")


def test_loose_folders_need_no_yaml_and_a_pair_that_cannot_be_aligned_is_named(shifted, tmp_path):
    for sensor in "rgb", "nir":
        shutil.copytree(shifted / "train" / sensor, tmp_path / "in" / sensor)
    save(tmp_path / "in" / "nir" / "1.png", scene(99))
    words = ["prepare", tmp_path / "in", "--out", tmp_path / "out", "--sensors", "ndvi", "--register", "nir"]
    result = CliRunner().invoke(app, [*map(str, words), "--per-frame"])
    assert result.exit_code == 1
    assert "1.png: nir cannot be aligned" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out" / "ndvi").iterdir()) == ["0.png", "2.png"]
    assert np.median(read_image(tmp_path / "out" / "ndvi" / "0.png")) == pytest.approx(127.5, abs=1)


def test_unlabelled_and_unpaired_frames_are_kept(tmp_path):
    root = make_dataset(tmp_path / "data", frames={"train": 3})
    (root / "train" / "labels" / "0001.png").unlink()
    (root / "train" / "depth" / "0002.png").unlink()
    fieldsense.prepare(root, tmp_path / "out", sensors="rgb,jet")
    counts = {path.name: len(list(path.iterdir())) for path in (tmp_path / "out" / "train").iterdir()}
    assert counts == {"rgb": 3, "jet": 2, "labels": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"register": "thermal"}, "--register names thermal"),
        ({"register": "rgb"}, "belong to rgb"),
        ({"register": "depth", "sensors": "depth"}, "Add rgb to --sensors"),
        ({"register": "depth"}, "depth cannot be aligned"),
        ({"per_frame": True}, "Name the camera too"),
        ({"sensors": "ndvi"}, "needs a nir band"),
    ],
)
def test_a_refusal_leaves_nothing_behind(dataset, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fieldsense.prepare(dataset, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_wrong_unit_is_not_hidden_in_a_derived_sensor(dataset, tmp_path):
    (tmp_path / "d.yaml").write_text(
        (dataset / "dataset.yaml").read_text().replace("0.001", "1") + f"root: {dataset}"
    )
    with pytest.raises(InputError, match="its unit must be wrong"):
        fieldsense.prepare(tmp_path / "d.yaml", tmp_path / "out", sensors="hha")


def test_what_a_sensor_is_outlives_a_second_preparation(registered, tmp_path):
    fieldsense.prepare(registered, tmp_path / "out")
    entries = SegmentationData(tmp_path / "out").description.sensors
    assert (entries["nir"].registration, entries["ndvi"].photo, entries["rgb"].photo) == ("done", False, None)


def test_nothing_is_replaced(dataset):
    with pytest.raises(InputError, match="is in use"):
        fieldsense.prepare(dataset, dataset)


def test_real_bands_give_a_crop_and_a_bare_track(tmp_path):
    for path in real_data("samples/micasense").glob("*.tif"):
        (tmp_path / "in" / path.stem).mkdir(parents=True)
        shutil.copy(path, tmp_path / "in" / path.stem / "0.tif")
    fieldsense.prepare(tmp_path / "in", tmp_path / "out", sensors="ndvi", register="nir")
    ndvi = read_image(tmp_path / "out" / "ndvi" / "0.png") / 127.5 - 1
    assert np.percentile(ndvi, 90) > 0.3
    assert np.percentile(ndvi, 10) < 0
