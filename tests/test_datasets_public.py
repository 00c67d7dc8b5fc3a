import pickle
import shutil
from functools import partial

import numpy as np
import pytest
import tiny_public as public
from PIL import Image
from tiny import QUICK, on_one_engine, real_data, save

import fieldsense
from fieldsense.datasets.description import enclosing_description
from fieldsense.datasets.public.frames import public_frames
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError

# The writer, the frames in each split, the default sensors, how many classes, and those of the three bands.
SETS = {
    "cityscapes": (public.cityscapes, {"train": 4, "val": 2}, "rgb depth", 11, ["sky", "car", None]),
    "forest": (
        public.freiburg_forest,
        {"train": 4, "test": 1},
        "rgb nir",
        5,
        ["sky", "vegetation", "obstacle"],
    ),
    "mfnet": (
        public.mfnet,
        {"train": 3, "val": 1, "test": 2},
        "rgb thermal",
        9,
        ["background", "person", "bump"],
    ),
    "synthia": (public.synthia, {"train": 4, "test": 1}, "rgb depth", 11, ["sky", "road", "cyclist"]),
    "sequence": (
        partial(public.synthia, view="Stereo_Left/Omni_F"),
        {"train": 4, "test": 1},
        "rgb depth",
        11,
        ["sky", "road", None],
    ),
    "sun": (public.sun_rgbd, {"train": 4, "test": 1}, "rgb depth", 37, ["wall", None, "bag"]),
    "scannet": (public.scannet, {"train": 4, "val": 2}, "rgb depth", 20, [None, "chair", "other_furniture"]),
    "scans": (
        partial(public.scannet, raw=True),
        {"train": 4, "val": 2},
        "rgb depth",
        20,
        [None, "chair", "other_furniture"],
    ),
}


@pytest.fixture
def make(tmp_path):
    return lambda name: SETS[name][0](tmp_path / "sets" / name / "unpacked")


def down(pixels):
    """A value from each band."""
    return pixels[[2, len(pixels) // 2, -2], 10].ravel().tolist()


def shown(data, split="train"):
    labels = data.read_labels(data.frames(split)[0])
    return [None if position == 255 else data.classes[position] for position in down(labels)]


def first(data, sensor):
    return data.read(data.frames("train")[0]).readings[sensor]


def variant(root, text):
    file = root.parents[2] / "mine.yaml"
    file.write_text(f"root: {root.relative_to(file.parent)}\n{text}\n")
    return file


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", SETS)
def test_it_opens_as_unpacked(make, tmp_path, name):
    root, (_, counts, sensors, classes, bands) = make(name), SETS[name]
    before = contents(root)
    audit = fieldsense.check(root, tmp_path / "sheet.png")
    assert audit.errors == []
    assert {split: found.frames for split, found in audit.splits.items()} == counts
    assert not any(found.unlabelled or found.unpaired for found in audit.splits.values())
    assert [sensor.name for sensor in audit.sensors] == sensors.split()
    assert len(audit.classes) == classes
    assert audit.synthetic == (name in ("synthia", "sequence"))
    assert shown(pickle.loads(pickle.dumps(SegmentationData(root)))) == bands  # as loader processes get it
    assert contents(root) == before


@pytest.mark.parametrize(
    ("name", "metres", "fx"),
    [
        ("cityscapes", (7.5, 4, 2), 2262.52),
        ("synthia", (655.34, 4, 1.25), 640 / np.tan(np.radians(50))),
        ("sun", public.DEPTHS_M, 52),
        ("scannet", public.DEPTHS_M, 57.8),
        ("scans", public.DEPTHS_M, 57.8),
    ],
)
def test_depth_is_metric_and_has_a_camera(make, name, metres, fx):
    data = SegmentationData(make(name))
    for frame in data.frames("train"):
        np.testing.assert_allclose(down(data.read(frame).readings["depth"]), metres, rtol=1e-4)
    assert data.camera.fx == pytest.approx(fx, rel=0.01)
    assert data.camera.size


def test_cityscapes_disparity_without_a_match_is_no_reading(make):
    assert first(SegmentationData(make("cityscapes")), "depth")[0, :3, 0].tolist() == [0, 0, 300]


def test_cityscapes_variants_and_other_classes_are_chosen_from_outside(make):
    root = make("cityscapes")
    data = SegmentationData(variant(root, "variant: 19"))
    assert shown(data) == ["sky", "truck", "terrain"]
    assert [data.classes.index(name) for name in ("road", "sky", "car", "bicycle")] == [0, 10, 13, 18]
    assert shown(SegmentationData(variant(root, "classes: {soft: [21, 22], sky: 23}"))) == [
        "sky",
        None,
        "soft",
    ]
    with pytest.raises(InputError, match=r"no variant 20\. Choose from: 11, 19"):
        SegmentationData(variant(root, "variant: 20"))
    with pytest.raises(InputError, match="does not publish its test labels"):
        data.frames("test")


def test_cityscapes_archives_may_each_have_a_folder(make):
    root = make("cityscapes")
    for package in list(root.iterdir()):
        shutil.move(package, root / f"{package.name}_trainvaltest" / package.name)
    data = SegmentationData(root)
    assert down(first(data, "depth")) == pytest.approx([7.5, 4, 2], rel=1e-4)


def test_a_real_cityscapes_frame_has_its_published_training_ids(tmp_path):
    root = real_data("samples/cityscapes")
    (tmp_path / "19.yaml").write_text(f"root: {root}\nvariant: 19")
    data = SegmentationData(tmp_path / "19.yaml")
    (frame,) = data.frames("val")
    published = np.asarray(Image.open(next(root.rglob("*_labelTrainIds.png"))))
    # The two files were shrunk separately, and differ along some edges.
    assert (data.read_labels(frame) == published).mean() > 0.997
    assert fieldsense.check(root, tmp_path / "sheet.png").errors == []


def test_forest_renderings_are_offered_at_the_photographs_size(make):
    data = SegmentationData(make("forest"), ["depth", "evi_color", "nir_filtered", "nir"])
    readings = data.read(data.frames("train")[1]).readings
    assert [r.shape for r in readings.values()] == [(48, 89, 1), (48, 89, 3), (48, 89, 3), (48, 89, 1)]
    assert down(readings["depth"]) == [200, 90, 9]
    assert data.sensors[0].kind == "image"


def test_mfnet_thermal_is_the_fourth_channel_and_leaves_colour_whole(make):
    root = make("mfnet")
    data = SegmentationData(root)
    assert down(first(data, "thermal")) == list(public.HEAT)
    np.testing.assert_array_equal(first(data, "rgb"), public.photo((64, 48), 1))
    night = SegmentationData(variant(root, "variant: night"))
    assert [frame.name for frame in night.frames("test")] == ["00021N"]
    assert len(night.frames("train")) == 3
    save(root / "images/00002D.png", public.photo((64, 48), 2))
    with pytest.raises(InputError, match=r"00002D\.png has no fourth channel"):
        data.survey(data.frames("train"))


def test_sun_rgbd_rows_depth_bits_and_the_thesis_split(make):
    root = make("sun")
    data = SegmentationData(root / "SUNRGBD", ["depth", "raw_depth"])
    assert shown(data, "test") == ["floor", None, "bag"]
    assert first(data, "depth")[0, :2, 0].tolist() == pytest.approx([7.5, 8])
    assert first(data, "raw_depth")[0, 0, 0] == 0
    names = [frame.name for frame in SegmentationData(variant(root, "variant: thesis")).frames("train")]
    assert [name.split("_")[0] for name in names] == ["kv1", "kv1", "xtion"]


def test_synthia_sequences_open_together_and_may_all_be_test(tmp_path):
    root = tmp_path / "sets/synthia/all"
    for name in "SYNTHIA-SEQS-04-DAWN", "SYNTHIA-SEQS-04-FOG":
        SETS["sequence"][0](root / name)
    names = [frame.name for frame in SegmentationData(root).frames("test")]
    assert names == ["SYNTHIA-SEQS-04-DAWN_0000004", "SYNTHIA-SEQS-04-FOG_0000004"]
    data = SegmentationData(variant(root, "variant: test"))
    assert (data.splits, len(data.frames("test"))) == (("test",), 10)


@pytest.mark.parametrize(
    ("name", "removed", "message"),
    [
        ("cityscapes", "gtFine", "like Cityscapes.*gtFine_trainvaltest.zip"),
        ("cityscapes", "leftImg8bit", "leftImg8bit_trainvaltest.zip"),
        ("cityscapes", "camera", "camera_trainvaltest.zip"),
        ("forest", "train/GT_color", "like Freiburg Forest.*GT_color"),
        ("mfnet", "*.txt", "like MFNet.*train.txt"),
        ("mfnet", "labels", "no labels in labels/"),
        ("mfnet", "images", "no photographs in images/"),
        ("synthia", "GT", "like Synthia.*GT/LABELS"),
        ("sun", "SUNRGBDtoolbox", "SUNRGBDtoolbox.zip"),
        ("sun", "*/Metadata/SUNRGBD2Dseg.mat", "SUNRGBD2Dseg.mat"),
        ("sun", "SUNRGBD", "no photographs in SUNRGBD"),
        ("scannet", "scannetv2_val.txt", "like ScanNet.*scannetv2_val.txt"),
        ("scans", "*.tsv", "scannetv2-labels.combined.tsv"),
        ("scans", "*/*/color", "SensReader"),
    ],
)
def test_an_incomplete_copy_says_what_is_missing(make, name, removed, message):
    root = make(name)
    for path in list(root.glob(removed)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match=message):
        SegmentationData(root)


@pytest.mark.parametrize(
    ("name", "damaged"),
    [("sun", "allsplit.mat"), ("sun", "intrinsics.txt"), ("cityscapes", "*_camera.json")],
)
def test_a_damaged_table_is_named(make, name, damaged):
    root = make(name)
    for path in root.rglob(damaged):
        path.write_text("[half a")
    with pytest.raises(InputError, match=f"{damaged.lstrip('*')} is .*again"):
        SegmentationData(root)


def test_a_near_miss_points_to_the_data_set(make):
    root = make("cityscapes")
    for folder in root.parent, root / "leftImg8bit/val":
        with pytest.raises(InputError, match=f"{root}$"):
            SegmentationData(folder)


def test_our_own_layout_may_be_described_from_outside(dataset, tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(f"root: {dataset}\n{(dataset / 'dataset.yaml').read_text()}")
    assert SegmentationData(file).frames("val") == SegmentationData(dataset).frames("val")
    file.write_text(f"variant: 19\n{file.read_text()}")
    with pytest.raises(InputError, match="only a public data set has variants"):
        SegmentationData(file)


@pytest.mark.parametrize(
    ("name", "part", "count"),
    [
        ("cityscapes", "", 8),
        ("cityscapes", "test", 2),
        ("cityscapes", "leftImg8bit/train", 4),
        ("cityscapes", "leftImg8bit/val/lindau/lindau_000001_000019_leftImg8bit.png", 1),
        ("forest", "test", 1),
        ("mfnet", "test", 2),
        ("sequence", "RGB", 5),
        ("sun", "SUNRGBD/kv1", 2),
        ("scannet", "scannet_frames_25k/val", 2),
        ("scans", "scans/scene0001_00", 2),
    ],
)
def test_any_part_gives_its_frames_with_every_sensor(make, name, part, count):
    source, sensors = make(name) / part, SETS[name][2].split()
    frames = public_frames(enclosing_description(source).layout, source, sensors)
    assert [list(frame.load()) for frame in frames] == [sensors] * count


def test_predict_needs_no_labels_and_never_writes_among_them(make, trained, tmp_path):
    scans = make("scannet")
    for path in scans.glob("*.txt"):
        path.unlink()
    assert fieldsense.predict(trained, scans, tmp_path / "out").frames == 6
    for name, out in ("mfnet", ""), ("forest", "test"), ("cityscapes", "val"), ("synthia", "GT"):
        root = make(name)
        before = contents(root)
        with pytest.raises(InputError, match="own frames or labels"):
            fieldsense.predict(trained, root, root / out, force=True)
        assert contents(root) == before
    with pytest.raises(InputError, match="among the data set's frames"):
        fieldsense.check(root, root / "GT/LABELS/0000001.png", force=True)


def test_train_evaluate_and_predict_agree_on_cityscapes(make, tmp_path):
    file, model = variant(make("cityscapes"), "variant: 19"), tmp_path / "model"
    manifest = on_one_engine(fieldsense.train, file, model, steps=20, config=QUICK)
    assert (len(manifest.classes), manifest.camera.baseline) == (19, 0.209313)
    evaluation = fieldsense.evaluate(model, file, degradations=False)
    assert fieldsense.predict(model, file / "val", tmp_path / "out").frames == 2
    predicted = np.array([Image.open(path) for path in sorted((tmp_path / "out/labels").iterdir())])
    truth = public.bands((10, 14, 9), (96, 48))
    ious = [
        ((predicted == c) & (truth == c)).sum() / ((predicted == c) | (truth == c)).sum() for c in (10, 14, 9)
    ]
    assert 0 < evaluation.miou == pytest.approx(np.mean(ious), abs=1e-3)
