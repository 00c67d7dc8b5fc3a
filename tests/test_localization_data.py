from decimal import Decimal

import cv2
import numpy as np
import pytest
import tiny_places as places
from tiny import real_data, save
from tiny_places import CAMERA, SIZE, photo, pose, quaternion, row, write

from fieldsense.datasets.description import enclosing_description, load_description
from fieldsense.datasets.localization.layout import LocalizationData, query_sequences, set_aside
from fieldsense.datasets.motion.layout import MotionData
from fieldsense.datasets.world import write_localization
from fieldsense.errors import InputError
from fieldsense.streams.sequences import Shot
from fieldsense.streams.video import writing_video


def shots_of(root, split="train"):
    return [shot for run in LocalizationData(root).runs(split) for shot in run]


def assert_poses(shots, counts, atol=1e-6):
    np.testing.assert_allclose([shot.world_from_camera for shot in shots], list(map(pose, counts)), atol=atol)


def queried(source):
    found = {name: list(shots) for name, shots in query_sequences(source).items()}
    assert all(shot.world_from_camera is None for shots in found.values() for shot in shots)
    return {name: [str(shot.stamp) for shot in shots] for name, shots in found.items()}


def test_our_layout_is_cut_at_gaps_and_keeps_frames_without_a_pose(tmp_path):
    places.ours(tmp_path, [8, 9, 10, 11, 30, 31])
    photo(tmp_path / "train/a/rgb/32.png")
    data = LocalizationData(tmp_path)
    first, second = data.runs("train")
    assert [shot.stamp for shot in first + second] == [8, 9, 10, 11, 30, 31, 32]
    assert_poses(first + second[:2], range(6))
    assert second[2].world_from_camera is None
    assert data.runs("train")[0][0] is first[0]


def test_a_frame_is_read_onto_one_grid_at_the_working_size(tmp_path):
    yaml = "classes: {road: 7, car: 9}\nsensors: {depth: {scale: 0.002}}\n"
    places.ours(tmp_path, yaml=yaml + CAMERA.replace("}", ", distortion: [0.1, 0, 0, 0]}"))
    save(tmp_path / "train/a/depth/0.png", np.array([[0, 500, 65535, 1000]] * 3, np.uint16))
    save(tmp_path / "train/a/labels/0.png", np.array([[9, 7, 255, 7]] * 3, np.uint8))
    data, shot = LocalizationData(tmp_path), shots_of(tmp_path)[0]
    frame = data.read(shot, (96, 128))
    assert frame.rgb.shape == (96, 128, 3)
    assert frame.depth_m[0, ::32].tolist() == [0, 1, 0, 2]
    assert frame.labels[0, ::32].tolist() == [1, 0, 255, 0]
    assert frame.camera.matrix.tolist() == [[120, 0, 63.5], [0, 120, 47.5], [0, 0, 1]]
    assert (frame.camera.size, frame.camera.distortion[0]) == ((128, 96), 0.1)
    write(shot.paths["depth"], "damaged")
    assert data.read(shot, only_rgb=True).depth_m is None
    with pytest.raises(InputError, match=r"depth/0\.png is damaged"):
        data.read(shot)


@pytest.mark.parametrize(
    ("yaml", "spoil", "cause"),
    [
        ("", lambda at: (at / "poses.txt").unlink(), "no frame with a pose. Give each sequence a poses.txt"),
        ("", lambda at: at.parent.rename(at.parent.with_name("other")), "no train folder"),
        ("", lambda at: places.depth(at / "depth/0.png", 900), "unknown unit"),
        ("", lambda at: photo(at / "labels/0.png"), "has no classes"),
        ("", lambda at: write(at / "poses.txt", row(pose(0)[:3]) * 3), "3 poses for 4 frames"),
        ("", lambda at: photo(at / "rgb/other.png"), None),
        (CAMERA.replace("}", ", size: [64, 24]}"), None, r"0\.png: the frame is 32x24"),
        ("classes: [car]\nmovable: [cars]", None, "movable: cars is not a class. Did you mean car"),
        ("poses: {axis: ros}", None, "poses.axis is not a known key. Did you mean axes"),
    ],
)
def test_faults_are_refused_by_name(tmp_path, yaml, spoil, cause):
    places.ours(tmp_path, yaml=yaml)
    if spoil:
        spoil(tmp_path / "train/a")
    with pytest.raises(InputError, match=cause or "stamp the rows 0 to 4"):
        LocalizationData(tmp_path).read(shots_of(tmp_path)[0])


def test_kitti_rows_pair_with_frames_by_order_or_by_index(tmp_path):
    places.ours(tmp_path, [5, 6, 7, 8])
    write(tmp_path / "train/a/poses.txt", "".join(row(pose(i)[:3]) for i in range(4)))
    assert_poses(shots_of(tmp_path), range(4))
    write(tmp_path / "train/a/poses.txt", "".join(row(i, pose(i)[:3]) for i in (6, 7, 8, 9)))
    assert shots_of(tmp_path)[0].world_from_camera is None
    assert_poses(shots_of(tmp_path)[1:], [6, 7, 8])


def test_the_convention_is_applied_before_poses_are_interpolated_in_both_tasks(tmp_path):
    places.ours(tmp_path, yaml="poses: {direction: world-to-camera, quaternion: wxyz, scale: 0.001}")
    backs = {count: np.linalg.inv(pose(count)) for count in (0, 2, 4)}
    rows = (row(count, 1000 * back[:3, 3], quaternion(back, "wxyz")) for count, back in backs.items())
    write(tmp_path / "train/a/poses.txt", "t x y z qw qx qy qz\n" + "".join(rows))
    assert_poses(shots_of(tmp_path), range(4), 2e-5)
    save(tmp_path / "train/a/motion/0.png", np.zeros(SIZE[::-1], np.uint8))
    write(tmp_path / "m.yaml", (tmp_path / "dataset.yaml").read_text().replace("localization", "motion"))
    assert_poses(MotionData(tmp_path / "m.yaml").runs("train")[0], range(4), 2e-5)


@pytest.mark.parametrize("lengths", [[200], [25, 37, 37, 37, 37, 12], [4] * 30, [1] * 50, [3], [3000]])
def test_a_tenth_is_set_aside_in_blocks_inside_runs(lengths):
    runs = [[Shot("a", "", {}, True, np.eye(4)) for _ in range(length)] for length in lengths]
    aside, total = set_aside(runs), sum(lengths)
    marks = "".join("x" if shot in aside else " " for run in runs for shot in run)
    assert len(aside) == pytest.approx(max(total / 10, 1), rel=0.2)
    assert not any({run[0], run[-1]} & aside for run in runs if len(run) > 2)
    if total > 100:
        assert len(marks.split()) >= 4
        assert min(map(len, marks.split())) >= 2
        assert marks.index("x") < total / 4 < 3 * total / 4 < marks.rindex("x")


def test_queries_come_from_any_folder_image_or_video_and_open_no_poses(tmp_path):
    stamps = ["1700000000123456789", "1700000000223456789"]
    root = places.ours(tmp_path / "set", stamps)
    write(root / "train/a/poses.txt", b"\xff damaged")
    for source in "train", "train/a", "train/a/rgb", "dataset.yaml/train":
        assert queried(root / source) == {"a": stamps}
    assert queried(root / f"train/a/rgb/{stamps[1]}.png") == {"a": stamps[1:]}
    for name in "door", "hall_1", "yard_1":
        photo(tmp_path / "photos" / f"{name}.jpg")
    assert queried(tmp_path / "photos") == {"photos": ["0", "1", "2"]}
    assert not any(shot.follows for shot in query_sequences(tmp_path / "photos")["photos"])
    with writing_video(tmp_path / "drive.mp4", SIZE, 10) as add:
        for _ in range(3):
            add(np.zeros((24, 32, 3), np.uint8))
    assert queried(tmp_path / "drive.mp4") == {"drive": ["0", "1", "2"]}
    for source, cause in (root, "Give one split"), (tmp_path / "none", "does not exist"):
        with pytest.raises(InputError, match=cause):
            query_sequences(source)


def test_seven_scenes(tmp_path):
    root = places.seven_scenes(tmp_path / "fire")
    write(root / "seq-01/frame-000003.pose.txt", "INF INF INF INF\n" * 4)
    data = LocalizationData(root)
    first, second = data.runs("train")
    assert first[3].world_from_camera is None
    assert_poses(first[:3] + second, [0, 1, 2, 40, 41], 1e-12)
    assert data.read(first[0]).camera.fx == 525 / 20
    # Depth's field of view is the narrower, so it leaves a margin of 32 * (1 - 525 / 585) / 2 pixels.
    assert data.read(first[0]).depth_m[12].tolist() == pytest.approx([0] * 2 + [1.5] * 28 + [0] * 2)
    write(root / "seq-02/frame-000007.pose.txt", "damaged")
    assert queried(root) == queried(root / "test") == queried(root / "seq-02") == {"seq-02": ["7", "8"]}
    assert queried(root / "seq-01/frame-000040.color.png") == {"seq-01": ["40"]}
    assert enclosing_description(root / "seq-02").camera.fx == 525
    with pytest.raises(InputError, match=r"frame-000007\.pose\.txt should hold a 4x4"):
        data.runs("test")
    write(root / "dataset.yaml", CAMERA)
    assert (load_description(root).camera.fx, load_description(root).entry("depth").scale) == (30, 0.001)


def test_seven_scenes_that_are_not_ready_say_what_to_do(tmp_path):
    write(tmp_path / "chess.zip", "")
    with pytest.raises(InputError, match=r"Unpack chess\.zip"):
        load_description(tmp_path)
    write(tmp_path / "chess/TrainSplit.txt", "sequence1\n")
    write(tmp_path / "chess/seq-01.zip", "")
    for verb in LocalizationData, query_sequences:
        with pytest.raises(InputError, match=r"For 7-Scenes, give .*chess"):
            verb(tmp_path)
    with pytest.raises(InputError, match=r"seq-01\.zip is still zipped"):
        shots_of(tmp_path / "chess")


def test_cambridge(tmp_path):
    shots = shots_of(places.cambridge(tmp_path))
    assert [shot.sequence for shot in shots] == ["seq2"] * 2 + ["seq10"] * 3
    assert shots.pop(3).world_from_camera is None
    assert_poses(shots, [1, 2, 1, 3])
    assert LocalizationData(tmp_path).read(shots[1]).camera.fx == pytest.approx(1602 / 60)
    camera, measured = shots[0].camera, np.array([900, -500]) / 1601
    ray = np.append(measured * (1 + 0.04 * measured @ measured), 1)  # as VisualSFM defines it
    pixel = cv2.projectPoints(ray, np.zeros(3), np.zeros(3), camera.matrix, camera.coefficients)[0]
    assert pixel.ravel() == pytest.approx([959.5 + 900, 539.5 - 500], abs=0.01)
    assert queried(tmp_path) == {"seq3": ["5"]}
    assert [shot.camera.fx for shot in query_sequences(tmp_path / "seq2")["seq2"]] == [1601, 1602]
    write(tmp_path / "dataset.yaml", CAMERA)
    assert LocalizationData(tmp_path).camera(shots_of(tmp_path)[0]).fx == 30
    assert query_sequences(tmp_path)["seq3"][0].camera is None


def test_deeploc(tmp_path):
    data = LocalizationData(places.deeploc(tmp_path))
    assert [list(map(len, data.runs(split))) for split in data.splits] == [[3, 3], [6]]
    assert_poses(data.runs("train")[0], [7, 8, 9])
    assert data.read(data.runs("test")[0][0]).labels is None
    write(tmp_path / "dataset.yaml", "classes: [background, sky]\nposes: {axes: ros}")
    shot = shots_of(tmp_path)[0]
    assert (LocalizationData(tmp_path).read(shot).labels == 1).all()
    assert shot.world_from_camera[:3, 2] == pytest.approx(pose(7)[:3, 0])
    (tmp_path / "test/poses.txt").unlink()
    assert queried(tmp_path) == queried(tmp_path / "test/LeftImages") == {"test": [*map(str, range(7, 13))]}


def test_tum_rgbd(tmp_path):
    root = places.tum_rgbd(tmp_path / "rgbd_dataset_freiburg2_desk")
    data, train, test = LocalizationData(root), shots_of(root), shots_of(root, "test")
    counts = [[int(10 * (shot.stamp - 1305031100)) for shot in shots] for shots in (train, test)]
    assert (sorted(counts[0] + counts[1]), len(test)) == (list(range(20)), 4)
    assert [len(data.runs(split)) for split in data.splits] == [3, 2]
    assert_poses(train + test, counts[0] + counts[1])
    assert data.read(train[0]).depth_m is None
    assert data.read(train[2]).depth_m[0, 0] == pytest.approx(1.2)
    assert (data.camera(train[0]).fx, data.camera(train[0]).distortion[4]) == (520.9, 0.9172)
    (root / "groundtruth.txt").unlink()
    assert list(map(Decimal, queried(root)[root.name])) == [shot.stamp for shot in test]
    assert len(queried(root / "rgb")[root.name]) == 20
    with pytest.raises(InputError, match=r"no groundtruth\.txt"):
        shots_of(root)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("model", "fy", "distortion"),
    [
        ((0, "SIMPLE_PINHOLE", (30, 16, 12)), 30, ()),
        ((3, "RADIAL", (30, 16, 12, -0.1, 0.2)), 30, (-0.1, 0.2, 0, 0)),
        ((6, "FULL_OPENCV", (30, 31, 16, 12, *range(1, 9))), 31, tuple(range(1, 9))),
    ],
)
def test_colmap(tmp_path, binary, model, fy, distortion):
    write(places.colmap(tmp_path, binary, model) / "dataset.yaml", "variant: all")
    *shots, unregistered = shots_of(tmp_path)
    assert_poses(shots, range(10))
    assert unregistered.world_from_camera is None
    assert unregistered.camera.matrix.tolist() == [[30, 0, 15.5], [0, fy, 11.5], [0, 0, 1]]
    assert shots[0].camera.distortion == distortion
    assert queried(tmp_path / "images") == {tmp_path.name: [*map(str, range(11))]}


@pytest.mark.parametrize("binary", [False, True])
def test_colmap_models_that_cannot_be_used_are_refused(tmp_path, binary):
    with pytest.raises(InputError, match=r"fisheye.*image_undistorter"):
        shots_of(places.colmap(tmp_path, binary, (5, "OPENCV_FISHEYE", range(1, 9))))
    (path,) = places.colmap(tmp_path, binary).glob("sparse/0/images.*")
    assert len(shots_of(tmp_path, "test")) == 2
    write(path, path.read_bytes()[:110])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        shots_of(tmp_path)


def test_generated_passes_see_the_same_ground_from_other_places(tmp_path):
    data = LocalizationData(write_localization(tmp_path, 0, {"train": 1, "test": 1}, (64, 48), frames=2))
    shots = [data.runs(split)[0][0] for split in ("train", "test")]
    assert 0.5 < np.linalg.norm(shots[0].world_from_camera[:3, 3] - shots[1].world_from_camera[:3, 3]) < 1
    for shot, frame in zip(shots, map(data.read, shots), strict=True):
        point = np.linalg.inv(frame.camera.matrix) @ [32, 47, 1] * frame.depth_m[47, 32]
        assert (shot.world_from_camera @ [*point, 1])[2] == pytest.approx(0, abs=0.002)


def test_redkitchen_opens_as_it_is():
    data = LocalizationData(real_data("redkitchen"))
    assert [len(run) for run in data.runs("test")] == [13] * 5
    assert sum(map(len, data.runs("train"))) == 185
    assert 0.5 < np.median(data.read(data.runs("train")[0][0]).depth_m) < 4
