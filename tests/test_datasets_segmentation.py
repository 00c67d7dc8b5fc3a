import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny import make_dataset, save

from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.formats.masks import write_labels
from fieldsense.sensors.spec import Sensor

IDS = np.repeat(np.array([0, 1, 2], np.uint8), 8)[None].repeat(18, axis=0)
NOISE = np.random.default_rng(0).integers(0, 256, (18, 24, 3), np.uint8)
COLORS = np.array([(0, 0, 0), (200, 0, 0), (170, 170, 170)], np.uint8)
BY_COLOR = 'classes: {a: "#000000", b: "#c80000", c: "#aaaaaa"}'
ABC = "classes: [a, b, c]\n"
MM = ABC + "sensors: {depth: {scale: 0.001}}"


@pytest.fixture
def root(tmp_path):
    return make_dataset(tmp_path, frames={"train": 4, "test": 2})


def one_frame(root, yaml=ABC, **folders):
    for name, pixels in {"rgb": NOISE, "labels": IDS, **folders}.items():
        save(root / "train" / name / ("0.npy" if pixels.dtype.kind in "fi" else "0.png"), pixels)
    (root / "dataset.yaml").write_text(f"task: segmentation\n{yaml}\n")
    return root


def read(root):
    data = SegmentationData(root)
    data.survey(data.frames("train"))
    return data.read(data.frames("train")[0])


def test_a_plain_data_set(root):
    data = pickle.loads(pickle.dumps(SegmentationData(root)))  # as a loader's worker gets it
    assert (data.classes, data.splits) == (("sky", "ground", "box"), ("train", "test"))
    assert [(s.name, s.kind, s.channels) for s in data.sensors] == [
        ("rgb", "image", 3),
        ("depth", "depth", 1),
    ]
    frames = data.frames("train")
    survey = data.survey(frames)
    assert survey.sizes == [(64, 48)] * 4
    assert survey.pixels[2].tolist() == [(data.read_labels(frames[2]) == i).sum() for i in range(3)]


def test_training_never_touches_the_test_split(root, monkeypatch):
    touched, scandir, read_bytes = [], os.scandir, Path.read_bytes
    monkeypatch.setattr(os, "scandir", lambda path: touched.append(path) or scandir(path))
    monkeypatch.setattr(Path, "read_bytes", lambda path: touched.append(path) or read_bytes(path))
    read(root)
    assert {path.relative_to(root).parts[0] for path in touched} == {"train"}


def test_a_test_split_alone_can_be_read(root):
    shutil.rmtree(root / "train")
    data = SegmentationData(root)
    assert len(data.frames("test")) == 2
    with pytest.raises(InputError, match="no train split"):
        data.frames("train")


def test_incomplete_frames_are_counted_and_skipped(root):
    (root / "train/labels/0000.png").unlink()
    (root / "train/depth/0001.png").unlink()
    data = SegmentationData(root)
    assert [frame.name for frame in data.frames("train")] == ["0002", "0003"]
    assert data.skipped("train").notes == [
        "train: skipped 1 frame with no label file (0000).",
        "train: skipped 1 frame with no depth file (0001).",
    ]
    assert len(SegmentationData(root, ["rgb"]).frames("train")) == 3


def test_sensors_are_chosen_by_name(root):
    assert [sensor.name for sensor in SegmentationData(root, ["depth", "rgb"]).sensors] == ["depth", "rgb"]
    with pytest.raises(InputError, match="Did you mean depth"):
        SegmentationData(root, ["dept"])


def test_layout_faults_are_explained(tmp_path):
    train = one_frame(tmp_path) / "train"
    (train / "labels/0.png").rename(train / "labels/0_mask.png")
    with pytest.raises(InputError, match=r"rgb/0\.png, labels/0_mask\.png"):
        SegmentationData(tmp_path)
    (train / "labels").rename(train / "masks")
    with pytest.raises(InputError, match="Rename masks to labels"):
        SegmentationData(tmp_path)


@pytest.mark.parametrize(("name", "pixels"), [("gt_color", NOISE), ("extra", IDS)])
def test_a_folder_like_labels_must_be_declared(tmp_path, name, pixels):
    with pytest.raises(InputError, match=rf"exclude: \[{name}\]"):
        read(one_frame(tmp_path, **{name: pixels}))
    assert list(read(one_frame(tmp_path, f"{ABC}exclude: [{name}]")).readings) == ["rgb"]
    assert list(read(one_frame(tmp_path, f"{ABC}sensors: {{{name}: {{}}}}")).readings) == ["rgb", name]


@pytest.mark.parametrize("yaml", [ABC, BY_COLOR])
def test_a_palette_mask_is_never_read_as_grey(tmp_path, yaml):
    write_labels(one_frame(tmp_path, yaml) / "train/labels/0.png", IDS, COLORS)
    np.testing.assert_array_equal(read(tmp_path).labels, IDS)


def test_grey_ids_moved_into_a_palette_are_refused(tmp_path):
    mask = Image.fromarray(IDS // 2)
    mask.putpalette([0, 0, 0, 2, 2, 2])
    mask.save(one_frame(tmp_path) / "train/labels/0.png")
    with pytest.raises(InputError, match=r"indices \[0, 1\] or its greys \[0, 2\]"):
        read(tmp_path)


def test_colour_masks_keep_black_as_a_class(tmp_path):
    np.testing.assert_array_equal(read(one_frame(tmp_path, BY_COLOR, labels=COLORS[IDS])).labels, IDS)
    assert SegmentationData(tmp_path).colors[1] == (200, 0, 0)
    only_greys = IDS // 2 * 2
    np.testing.assert_array_equal(
        read(one_frame(tmp_path, BY_COLOR, labels=COLORS[only_greys])).labels, only_greys
    )


def test_values_merge_and_are_ignored(tmp_path):
    wide = one_frame(tmp_path, "classes: {a: [1000, 2000]}\nignore: 0", labels=IDS.astype(np.uint16) * 1000)
    np.testing.assert_array_equal(read(wide).labels, np.where(IDS, 0, 255))


def test_masks_of_0_and_255_are_settled_by_the_line_offered(tmp_path):
    binary = (IDS // 2 * 255).astype(np.uint8)
    with pytest.raises(InputError, match="only 0 and 255") as error:
        read(one_frame(tmp_path, "classes: [floor, crack]", labels=binary))
    line = str(error.value).split("`")[1]
    np.testing.assert_array_equal(read(one_frame(tmp_path, line, labels=binary)).labels, IDS // 2)


def test_one_frame_of_0_and_255_is_no_fault(root):
    save(root / "test/labels/0004.png", np.eye(48, 64, dtype=np.uint8) * 255)
    data = SegmentationData(root)
    assert data.survey(data.frames("test")[:1]).ignored.tolist() == [48]


@pytest.mark.parametrize(
    ("yaml", "folders", "cause"),
    [
        (
            ABC,
            {"labels": IDS * 2},
            r"0\.png holds label values that are in no class: 4\..*ignore: \[255, 4\]",
        ),
        (ABC, {"labels": IDS.astype(np.uint16) * 256}, "in no class: 256, 512"),
        (ABC, {"labels": COLORS[IDS]}, 'mask in colour.*"#c80000"'),
        (BY_COLOR, {"labels": COLORS[IDS] // 2}, 'in no class: "#555555", "#640000"'),
        (BY_COLOR, {"labels": NOISE}, "resized or blurred"),
        (ABC, {"labels": IDS.T}, "is 18x24, but its frame is 24x18"),
        (ABC, {"nir": NOISE[:, :18]}, "nir is 18x18 and rgb is 24x18"),
        (ABC, {"depth": IDS.astype(np.uint16)}, r"unknown unit.*sensors: \{depth: \{scale: 0.001\}\}"),
        (ABC, {"depth": np.full((18, 24), 2500.0)}, r"2500 m.*scale: 0.001"),
        (MM, {"depth": np.full((18, 24), 2.5)}, r"0.0025 m.*scale: 1\}"),
        (MM, {"depth": NOISE[..., 0]}, "cut to 8 bits"),
        (MM, {"depth": NOISE}, "pictures in colour"),
        (MM, {"depth": np.zeros((18, 24), np.uint16)}, "no valid distance"),
        (MM, {}, "has no sensor depth"),
    ],
)
def test_faults_are_refused_with_their_remedy(tmp_path, yaml, folders, cause):
    with pytest.raises(InputError, match=cause):
        read(one_frame(tmp_path, yaml, **folders))


@pytest.mark.parametrize(
    "row", [np.array([0, 65535, 1234], np.uint16), np.array([np.nan, np.inf, 1234], np.float32)]
)
def test_depth_is_in_metres_and_holes_are_zero(tmp_path, row):
    np.testing.assert_allclose(
        read(one_frame(tmp_path, MM, depth=row[IDS])).readings["depth"][0, ::8, 0], [0, 0, 1.234]
    )


def test_depth_keeps_the_data_sets_scale_for_any_model(tmp_path):
    data = SegmentationData(one_frame(tmp_path, MM, depth=np.full((18, 24), 2000, np.uint16)))
    trained = Sensor(name="depth", kind="depth", channels=1, dtype="uint16", scale=0.0002)
    np.testing.assert_allclose(data.read(data.frames("train")[0], [trained]).readings["depth"], 2)


def test_one_depth_file_cut_to_8_bits_is_named(root):
    save(root / "train/depth/0000.png", np.full((48, 64), 9, np.uint8))
    with pytest.raises(InputError, match=r"0000\.png: it is uint8, but other depth files are uint16"):
        read(root)


def test_deep_images_get_one_span_and_are_not_rescaled(tmp_path):
    thermal = np.random.default_rng(0).integers(7000, 9000, (90, 120)).astype(np.uint16)
    thermal[0, 0] = 65000
    data = SegmentationData(one_frame(tmp_path, thermal=thermal))
    assert data.sensors[1].span == pytest.approx((7000, 9000), abs=20)
    np.testing.assert_array_equal(read(tmp_path).readings["thermal"][..., 0], thermal)


def test_grey_saved_as_colour_has_one_channel_unless_it_is_rgb(tmp_path):
    grey = NOISE[..., :1].repeat(3, axis=2)
    readings = read(one_frame(tmp_path, rgb=grey, nir=grey)).readings
    assert (readings["rgb"].shape, readings["nir"].shape) == ((18, 24, 3), (18, 24, 1))


def test_each_file_keeps_its_size_and_the_camera_is_for_rgb(tmp_path):
    yaml = ABC + "camera: {fx: 20, fy: 20, cx: 12, cy: 9}"
    sample = read(one_frame(tmp_path, yaml, nir=NOISE[::2, ::2], labels=IDS[::3, ::3]))
    assert (sample.size, sample.readings["nir"].shape[:2], sample.labels.shape) == ((24, 18), (9, 12), (6, 8))
    assert SegmentationData(tmp_path, ["nir"]).camera.size == (24, 18)


@pytest.mark.parametrize(("exif", "expected"), [("upright", IDS), ("stored", IDS[::-1, ::-1])])
def test_an_upside_down_photo_needs_a_line_of_yaml(tmp_path, exif, expected):
    photo = save(one_frame(tmp_path) / "train/rgb/0.png", NOISE, orientation=3)
    with pytest.raises(InputError, match=f"exif: {exif}"):
        read(tmp_path)
    (tmp_path / "dataset.yaml").write_text(f"task: segmentation\n{ABC}exif: {exif}")
    sample = read(tmp_path)
    np.testing.assert_array_equal(sample.labels, expected)
    np.testing.assert_array_equal(sample.readings["rgb"], read_image(photo))


def test_every_class_has_a_colour_of_its_own(tmp_path):
    data = SegmentationData(one_frame(tmp_path, f"classes: {list(range(255))}\ncolors: {{1: '#010203'}}"))
    assert data.colors[1] == (1, 2, 3)
    assert len({*data.colors, (0, 0, 0)}) == 256


def test_colour_comes_first_and_depth_last_whatever_their_names(tmp_path):
    root = make_dataset(tmp_path, sensors=["rgb", "nir", "depth"], frames={"train": 2})
    (root / "train/rgb").rename(root / "train/visible")
    assert [sensor.name for sensor in SegmentationData(root).sensors] == ["visible", "nir", "depth"]
