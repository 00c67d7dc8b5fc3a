import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score
from tiny import save
from tiny_motion import make_sequences, scene

import fieldsense
from fieldsense.datasets.motion.layout import MotionData, set_aside
from fieldsense.errors import InputError
from fieldsense.formats.flow import read_flow, read_flow_picture, write_flo
from fieldsense.metrics.motion import Tally
from fieldsense.metrics.segmentation import Scores


@pytest.fixture
def root(tmp_path):
    return make_sequences(tmp_path / "data", [("train", 2), ("test", 1)])


def checked(root):
    return fieldsense.check(root, root.parent / "sheet.png")


def test_frames_are_never_paired_across_sequences_or_gaps(root):
    for path in (root / "train/train0").glob("*/00[34].*"):
        path.rename(path.with_stem(f"0{int(path.stem) + 20}"))
    runs = MotionData(root).runs("train")
    assert [[shot.name for shot in run] for run in runs][:2] == [["000", "001", "002"], ["023", "024"]]
    assert [sum(shot.follows for shot in run) for run in runs] == [2, 1, 4]
    assert [shot.world_from_camera is not None for shot in runs[1]] == [False, False]


def test_poses_at_another_rate_are_interpolated_and_other_units_refused(root):
    poses = root / "train/train0/poses.txt"
    poses.write_text("".join(f"{t} {2 * t} 0 0 0 0 0 1\n" for t in np.arange(-0.3, 5, 0.7)))
    assert [shot.world_from_camera[0, 3] for shot in MotionData(root).runs("train")[0]] == pytest.approx(
        [0, 2, 4, 6, 8]
    )
    poses.write_text("1700000000.1 0 0 0 0 0 0 1\n")
    with pytest.raises(InputError, match="one unit"):
        MotionData(root).runs("train")


def test_frames_whose_last_number_does_not_count_them_are_refused(root):
    (root / "train/train0/poses.txt").unlink()
    for path in root.glob("train/train0/*/*"):
        path.rename(path.with_stem(f"{path.stem}_cam0"))
    with pytest.raises(InputError, match="follows another"):
        MotionData(root).runs("train")


def test_check_warns_of_sequences_that_teach_nothing(root):
    shutil.copytree(root / "train/train0", root / "train/bare", ignore=shutil.ignore_patterns("motion"))
    for path in root.glob("train/train1/motion/*"):
        save(path, np.asarray(Image.open(path)) * 255)
    assert [warning.split(": ")[-1] for warning in checked(root).warnings] == ["bare.", "train1."]


def test_check_counts_a_sound_data_set(root):
    audit = checked(root)
    assert (audit.errors, audit.warnings) == ([], [])
    train = audit.splits["train"]
    assert (train.sequences, train.labelled, train.paired, train.depth, train.poses) == (2, 10, 8, 10, 10)
    assert train.moving == pytest.approx(22 * 22 / (96 * 64))
    assert Image.open(audit.sheet).width == 1200


def test_masks_of_0_and_255_are_refused_until_the_yaml_settles_them(root):
    for path in root.glob("*/*/motion/*"):
        save(path, np.asarray(Image.open(path)) * 255)
    assert "write `moving: 255`" in checked(root).errors[0]
    with (root / "dataset.yaml").open("a") as file:
        file.write("moving: 255\n")
    assert checked(root).splits["train"].moving > 0.07


def test_check_names_broken_files_odd_values_reversed_flow_and_wrong_poses(root):
    (root / "test/test0/rgb/002.png").write_text("x")
    save(root / "test/test0/motion/001.png", np.full((64, 96), 7, np.uint8))
    for poses in root.glob("train/*/poses.txt"):
        poses.write_text("".join(f"{t} {-t / 10} 0 0 0 0 0 1\n" for t in range(5)))
    audit = checked(root)
    assert ["the value 7" in audit.errors[0], "002.png is damaged" in audit.errors[1]] == [True, True]
    assert "contradicts poses.txt" in audit.warnings[0]
    for path in root.glob("train/*/flow/*"):
        write_flo(path, -read_flow(path))
    assert "reversed" in checked(root).errors[2]


def test_validation_takes_ends_of_few_sequences_and_whole_ones_of_many(root):
    runs = MotionData(root).runs("train")
    assert set_aside(runs) == {runs[1][-1]}
    many = [run for _ in range(13) for run in MotionData(root).runs("train")]
    assert sorted(len({*run} & set_aside(many)) for run in many)[-3:] == [0, 5, 5]


@pytest.mark.parametrize("year", [2016, 2017])
def test_davis_opens_as_unpacked(tmp_path, year):
    root = tmp_path / "DAVIS"
    for seed, (name, split) in enumerate([("bear", "train"), ("swan", "val")]):
        for time, (rgb, motion, *_) in enumerate(scene(seed, 3)):
            save(root / f"JPEGImages/480p/{name}/{time:05d}.jpg", rgb)
            path = save(root / f"Annotations/480p/{name}/{time:05d}.png", motion * 255)
            if year == 2017:
                mask = Image.fromarray(motion * 2)
                mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
                mask.save(path)
        listing = root / "ImageSets" / ("480p" if year == 2016 else "2017") / f"{split}.txt"
        listing.parent.mkdir(parents=True, exist_ok=True)
        lines = [
            f"/JPEGImages/480p/{name}/{t:05d}.jpg /Annotations/480p/{name}/{t:05d}.png " for t in range(3)
        ]
        listing.write_text("\n".join(lines if year == 2016 else [name]))
    audit = checked(root)
    assert (audit.errors, list(audit.splits)) == ([], ["train", "test"])
    assert audit.splits["test"].moving == pytest.approx(22 * 22 / (96 * 64))
    assert MotionData(root).runs("test")[0][0].sequence == "swan"


def test_the_layout_of_kitti_motion_opens(tmp_path):
    root = tmp_path / "kitti"
    for time, (rgb, motion, labels, *_) in enumerate(scene(0, 3)):
        save(root / f"image_data/{time}.png", rgb)
        values = np.where(motion, 2, 1 + 2 * labels).astype(np.uint8)
        values[0] = 0
        save(root / f"label_data/{time}.png", values)
        (root / "flow_data").mkdir(exist_ok=True)
        blue_green_red = np.where(motion[..., None], (160, 112, 71), (128, 128, 0)).astype(np.uint8)
        cv2.imwrite(str(root / f"flow_data/{time}.png"), blue_green_red)
    data = MotionData(root)
    (_, _, (shot,)) = data.runs("train")
    assert np.array_equal(data.masks(shot)[0], np.vstack([np.full((1, 96), 255), motion[1:]]))
    assert np.allclose(read_flow_picture(shot.paths["residual"]), motion[..., None] * (5, -2.5))
    assert checked(root).splits["train"].paired == 3


def test_labels_without_classes_and_names_that_do_not_pair_are_refused(root):
    (root / "dataset.yaml").write_text("task: motion")
    with pytest.raises(InputError, match="has no classes"):
        checked(root)
    shutil.rmtree(root / "train/train0/motion")
    save(root / "train/train0/motion/mask_0.png", np.zeros((64, 96), np.uint8))
    with pytest.raises(InputError, match="Names must be equal"):
        checked(root)


def test_the_tally_agrees_with_scikit_learn():
    rng, tally = np.random.default_rng(0), Tally(3)
    (motion, moving), (labels, said) = (rng.integers(n, size=(2, 2, 20, 30), dtype=np.uint8) for n in (2, 3))
    depth = rng.uniform(0, 70, motion.shape).astype(np.float32)
    for i in range(2):
        tally.add("a", (motion[i], labels[i]), (moving[i], said[i]), depth[i])
    assert tally.motion_scores.iou == pytest.approx(
        jaccard_score(motion.ravel(), moving.ravel(), average=None)
    )
    joint = jaccard_score((2 * labels + motion).ravel(), (2 * said + moving).ravel(), average=None)
    assert tally.class_ious.ravel() == pytest.approx(joint)
    near = depth <= 40
    assert Scores(tally.ranges[1]).iou == pytest.approx(
        jaccard_score(motion[near], moving[near], average=None)
    )
