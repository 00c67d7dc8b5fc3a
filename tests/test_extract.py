import shutil
from decimal import Decimal
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import soundfile
from tiny import real_data, save, without_pytorch
from tiny_map import pose_at, view
from tiny_recordings import OPTICAL, START, Recorder, matrix
from tiny_robot import write_robot
from typer.testing import CliRunner

import fieldsense
from fieldsense import InputError
from fieldsense.cli.main import app
from fieldsense.datasets.description import load_description
from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.datasets.picking import pick
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.formats.images import read_image
from fieldsense.formats.trajectories import read_tum
from fieldsense.sensors.spec import Sensor

LINK = matrix([0.2, 0, 0.6], [0, 0.17, 0])
MOUNT = LINK @ OPTICAL
STORED = "tests/stored/segmentation-1"


def base_at(time):
    return matrix([time, 0.2 * time**2, 0], [0.4 * time, 0, 0])


def picture(seed):
    cells = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return cv2.resize(cells, (32, 24), interpolation=cv2.INTER_NEAREST)


def filmed(seeds=range(10), kind="ros1", start=0, frame="camera_optical", focal=30):
    """Ten frames a second."""
    recorder = Recorder(kind)
    recorder.camera_info("/color/camera_info", (32, 24), focal)
    for count, seed in enumerate(seeds):
        recorder.image("/color/image_raw", start + count / 10, picture(seed), frame)
    return recorder


def driven(kind="ros1", start=0, mounted=True, **options):
    """A second, with odometry at 20 Hz and depth that is 10 ms late, but for one lost frame."""
    recorder = filmed(kind=kind, start=start, **options)
    if mounted:
        recorder.tf("base_link", "camera_link", LINK)
        recorder.tf("camera_link", "camera_optical", OPTICAL)
    for count in {*range(10)} - {4}:
        depth = np.full((24, 32), 1000 + count, np.uint16)
        recorder.image("/depth/image", start + count / 10 + 0.01, depth, delay=0.15)
    for count in range(20):
        recorder.odometry(start + count / 20, base_at(count / 20))
    return recorder


def times(folder):
    return sorted(float(Decimal(path.stem) - START) for path in folder.iterdir())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_poses(path, count, expected=lambda time: base_at(time) @ MOUNT):
    poses = read_tum(path)
    assert len(poses) == count
    for stamp, pose in poses.items():
        np.testing.assert_allclose(pose, expected(float(stamp - START)), atol=1e-6)


@pytest.mark.parametrize("kind", ["ros1", "mcap", "humble"])
def test_a_bag_becomes_a_data_set_that_opens_once_labelled(tmp_path, kind):
    recorder, out = driven(kind), tmp_path / "set"
    recorder.audio_info(8000)
    recorder.audio(0.5, np.arange(4000))
    done = fieldsense.extract(recorder.save(tmp_path / "run"), out, classes="trail,grass")
    assert (done.frames, done.failed, done.written[0].warnings) == (9, [], [])
    assert done.written[0].dropped == {"no depth within 0.05 s": 1}
    np.testing.assert_array_equal(read_image(out / f"train/rgb/{START}.500000000.png"), picture(5))
    assert_poses(out / "train/poses.txt", 20)
    for path in (out / "train/rgb").iterdir():
        save(out / "train/labels" / path.name, read_image(path)[..., 0] // 128)
    data = SegmentationData(out)
    assert data.inputs == ("rgb", "depth")
    np.testing.assert_allclose(data.read(data.frames("train")[4]).readings["depth"], 1.005)
    assert (data.camera.fx, data.camera.cx, data.camera.size) == (30, 15.5, (32, 24))
    np.testing.assert_allclose(data.camera.base_from_camera, MOUNT, atol=1e-8)


def test_poses_in_the_map_agree_with_the_images(tmp_path):
    recorder = Recorder("sqlite3")
    recorder.camera_info("/camera_info", (192, 144), 150)
    recorder.tf("base_link", "camera_optical", MOUNT)
    recorder.tf("map", "odom", shift := matrix([3, 1, 0], [1, 0, 0]))
    for time in np.arange(21) / 40:
        base = np.linalg.inv(shift) @ pose_at(time) @ np.linalg.inv(MOUNT)
        recorder.tf("odom", "base_link", base, time)
        recorder.odometry(time, base)
    for time in 0.11, 0.21, 0.31:
        recorder.image("/image", time, view(pose_at(time))[0])
    done = fieldsense.extract(recorder.save(tmp_path / "lap"), tmp_path / "set", task="localization")
    assert (done.written[0].world, done.written[0].warnings) == ("map", [])
    assert_poses(tmp_path / "set/train/lap/poses.txt", 21, pose_at)
    (run,) = LocalizationData(tmp_path / "set").runs("train")
    np.testing.assert_allclose(run[1].world_from_camera, pose_at(0.21), atol=0.002)


def test_the_bases_pose_is_never_written_as_the_cameras(tmp_path):
    bag, out = driven(mounted=False).save(tmp_path / "run"), tmp_path / "set"
    assert "--mount" in fieldsense.extract(bag, out).written[0].warnings[0]
    assert not (out / "train/poses.txt").exists()
    with pytest.raises(InputError, match="pose of base_link"):
        fieldsense.extract(bag, tmp_path / "other", task="localization")
    fieldsense.extract(bag, out, mount="0.2,0,0.6,0,0.17,0")
    assert_poses(out / "train/poses.txt", 20)
    np.testing.assert_allclose(load_description(out).camera.base_from_camera, MOUNT, atol=1e-8)


def test_images_in_the_frame_of_the_cameras_body(tmp_path):
    fieldsense.extract(driven(frame="camera_link").save(tmp_path / "run"), tmp_path / "set")
    assert_poses(tmp_path / "set/train/poses.txt", 20)


def test_a_camera_that_pans_has_poses_and_no_mount(tmp_path):
    def pan(time):
        return matrix([0, 0, 1], [time, 0, 0]) @ OPTICAL

    recorder = driven(mounted=False)
    for time in np.arange(20) / 20:
        recorder.tf("base_link", "camera_optical", pan(time), time)
    fieldsense.extract(recorder.save(tmp_path / "run"), tmp_path / "set")
    assert_poses(tmp_path / "set/train/poses.txt", 20, lambda time: base_at(time) @ pan(time))
    assert load_description(tmp_path / "set").camera.base_from_camera is None


def test_a_pose_that_names_no_frame_needs_one(tmp_path):
    recorder = filmed()
    recorder.tf("rig", "camera_optical", MOUNT)
    for time in np.arange(10) / 10:
        recorder.pose("/mocap", time, base_at(time))
    bag = recorder.save(tmp_path / "run")
    with pytest.raises(InputError, match="--base"):
        fieldsense.extract(bag, tmp_path / "set", task="localization")
    fieldsense.extract(bag, tmp_path / "set", task="localization", base="rig")
    assert_poses(tmp_path / "set/train/run/poses.txt", 10)


def test_the_base_is_printed_and_stored(tmp_path):
    words = ["extract", str(driven().save(tmp_path / "run")), "--out", str(tmp_path / "set")]
    assert "base frame: base_link" in CliRunner().invoke(app, words).stdout
    assert load_description(tmp_path / "set").base_frame == "base_link"


def test_named_odometry_overrules_tf_or_fails(tmp_path):
    recorder = driven()
    for time in np.arange(10) / 10:
        recorder.tf("map", "base_link", matrix([9, 9, time]), time)
        recorder.pose("/mocap", time, base_at(time))
    bag = recorder.save(tmp_path / "run")
    fieldsense.extract(bag, tmp_path / "set", task="localization", topics={"odometry": "/odom"})
    assert_poses(tmp_path / "set/train/run/poses.txt", 20)
    with pytest.raises(InputError, match="/mocap does not say whose pose"):
        fieldsense.extract(bag, tmp_path / "other", topics={"odometry": "/mocap"})


def test_two_odometers_stop_only_what_needs_poses(tmp_path):
    recorder = driven()
    recorder.odometry(0, base_at(0), "/wheel/odom")
    bag = recorder.save(tmp_path / "run")
    (written,) = fieldsense.extract(bag, tmp_path / "set", sensors="rgb").written
    assert (written.frames, written.poses) == (10, 0)
    assert "--topic odometry=" in written.warnings[0]
    with pytest.raises(InputError, match="/odom, /wheel/odom could be odometry"):
        fieldsense.extract(bag, tmp_path / "other", task="localization")


def test_a_last_word_from_another_parent_costs_no_poses(tmp_path):
    recorder = filmed()
    recorder.tf("base_link", "camera_optical", MOUNT)
    for count in range(11):
        recorder.tf("odom" if count < 10 else "map", "base_link", base_at(count / 10), count / 10)
    done = fieldsense.extract(recorder.save(tmp_path / "run"), tmp_path / "set")
    assert_poses(tmp_path / "set/train/poses.txt", 10)
    assert "under map too" in done.written[0].warnings[0]


@pytest.mark.parametrize(("sensor", "topics"), [("thermal", {}), ("eye", {"eye": "/thermal/image"})])
def test_depth_does_not_lead_another_camera(tmp_path, sensor, topics):
    recorder = Recorder()
    for name, time, focal in ("depth", 0.01, 20), ("thermal", 0, 30):
        recorder.camera_info(f"/{name}/camera_info", (32, 24), focal)
        recorder.image(f"/{name}/image", time, np.full((24, 32), 1000, np.uint16))
    fieldsense.extract(recorder.save(tmp_path / "run"), tmp_path / "set", topics=topics)
    described = load_description(tmp_path / "set")
    assert (described.camera.fx, described.entry("depth").camera.fx) == (30, 20)
    assert times(tmp_path / "set/train" / sensor) == [0]


@pytest.mark.parametrize("option", ["Depth Units", "Depth_Units"])
def test_every_verb_takes_a_realsenses_unit(tmp_path, request, monkeypatch, option):
    recorder, seen, read = Recorder(), [], Sensor.reading
    recorder.add(f"/device_0/sensor_0/option/{option}/value", 0, recorder.make("std_msgs/Float32", 0.00025))
    depth = np.random.default_rng(0).integers(5000, 9000, (24, 32), np.uint16)
    recorder.image("/device_0/sensor_0/Depth_0/image/data", 0, depth)
    bag, model = recorder.save(tmp_path / "run"), request.config.rootpath / STORED
    fieldsense.extract(bag, tmp_path / "set")
    assert load_description(tmp_path / "set").entry("depth").scale == 0.00025
    monkeypatch.setattr(Sensor, "reading", lambda *given: seen.append(given[2:]) or read(*given))
    fieldsense.predict(model, bag, tmp_path / "out", engine="onnxruntime-fp32", threads=1)
    fieldsense.run(write_robot(tmp_path, source=str(bag)))
    assert seen == [(0.00025,)] * 2


@pytest.mark.parametrize(("rate", "given"), [(44100, 48000), (48000, 44100)])
def test_sound_alone_is_for_terrain_and_a_near_rate_is_noticed(tmp_path, rate, given):
    recorder, out = Recorder(), tmp_path / "set"
    for count in range(1, 61):
        recorder.audio(count / 10, np.arange(rate // 10))
    bag = recorder.save(tmp_path / "run")
    with pytest.raises(InputError, match="--task terrain"):
        fieldsense.extract(bag, out)
    with pytest.raises(InputError, match=f"suggest {rate} Hz"):
        fieldsense.extract(bag, out, task="terrain", rate=given)
    words = ["extract", str(bag), "--out", str(out), "--task", "terrain", "--rate", str(rate)]
    assert "wrote 1 sound file" in CliRunner().invoke(app, words).stdout
    (sound,) = (out / "train").iterdir()
    sound.with_suffix(".txt").write_text("0 6 grass")
    assert TerrainData(out).recordings("train")[0].spans == ((0, 6, "grass"),)
    sound.write_bytes(b"another")
    with pytest.raises(InputError, match="has labels"):
        fieldsense.extract(bag, out, task="terrain", rate=rate, force=True)


def test_sound_is_cut_at_a_loss_but_not_at_a_delay(tmp_path):
    recorder, samples = filmed(), np.random.default_rng(0).integers(-(2**15), 2**15, (40, 800))
    for count in {*range(40)} - {25}:
        recorder.audio(max(count / 10 + 0.1, 1.5 * (count >= 10) + count / 1e4), samples[count])
    bag, out = recorder.save(tmp_path / "run"), tmp_path / "set"
    assert "--rate" in fieldsense.extract(bag, out, task="motion").failed[0]
    assert "breaks off" in fieldsense.extract(bag, out, task="motion", rate=44100).failed[0]
    assert not fieldsense.extract(bag, out, task="motion", rate=8000).failed
    assert times(out / "train/run/audio") == [0, 2.6]
    for path, sent in zip(sorted(out.rglob("*.flac")), (samples[:25], samples[26:]), strict=True):
        sound, rate = soundfile.read(path, dtype="int16")
        assert (rate, sound.tolist()) == (8000, sent.ravel().tolist())


@pytest.mark.parametrize(
    ("every", "kept"), [(4, [0, 0.4, 0.8]), ("0.3s", [0, 0.3, 0.6, 0.9]), ("0.45m", [0, 0.5])]
)
def test_every(tmp_path, every, kept):
    fieldsense.extract(driven().save(tmp_path / "run"), tmp_path / "set", sensors="rgb", every=every)
    assert times(tmp_path / "set/train/rgb") == kept


def draw_masks(split):
    shutil.copytree(split / "rgb", split / "labels")


def draw_shapes(split):
    for path in [*(split / "rgb").iterdir()]:
        path.with_suffix(".json").write_text('{"flags": {}, "shapes": [{"label": "trail"}]}')


@pytest.mark.parametrize("draw", [draw_masks, draw_shapes])
def test_varied_frames_across_bags_and_rounds(tmp_path, draw):
    first, out = filmed([0, 0, 0, 1, 1, 0, 0]), tmp_path / "set"
    first.image("/color/image_raw", 2, np.zeros((24, 32, 3), np.uint8))
    bags = [first.save(tmp_path / "a"), filmed([1, 2, 2, 3], start=5).save(tmp_path / "b")]
    assert fieldsense.extract(bags, out, varied=3).frames == 3
    draw(out / "train")
    assert fieldsense.extract(bags, out, varied=3).frames == 1
    assert sorted({*times(out / "train/rgb")}) == [0, 0.3, 5.1, 5.3]


def test_the_most_doubtful_frames_are_not_all_neighbours():
    looks = [picture(seed)[::4, ::4].ravel() + np.float32(i) for i, seed in enumerate([0, 0, 0, 1, 2, 3])]
    assert pick(looks, 2, doubts=[0.8, 0.9, 0.8, 0.1, 0.5, 0.2]) == [1, 4]


def test_the_frame_that_a_model_is_least_sure_of(tmp_path, request):
    folder = request.config.rootpath / STORED
    model = fieldsense.load(folder, engine="onnxruntime-fp32")
    sure = [model(rgb=picture(seed)).confidence.mean() for seed in range(6)]
    with patch("fieldsense.workflows.extraction.choice.load", return_value=model):
        fieldsense.extract(
            filmed(range(6)).save(tmp_path / "run"), tmp_path / "set", uncertain=1, model=folder
        )
    (time,) = times(tmp_path / "set/train/rgb")
    assert sure[round(10 * time)] <= sorted(sure)[1]


def test_bags_add_up_and_nothing_of_the_users_is_replaced(tmp_path):
    out, first = tmp_path / "set", driven().save(tmp_path / "a")
    fieldsense.extract(first, out)
    (out / "dataset.yaml").write_text(mine := (out / "dataset.yaml").read_text() + "classes: [a, b] # mine\n")
    fieldsense.extract([first, driven(start=60).save(tmp_path / "b")], out)
    assert (len(times(out / "train/rgb")), len(read_tum(out / "train/poses.txt"))) == (18, 40)

    before, twin = contents(out), driven(seeds=range(20, 30)).save(tmp_path / "twin")
    for bag, options, words in [
        (twin, {}, "differs from the bag's"),
        (driven(start=0.02).save(tmp_path / "near"), {}, "has other poses"),
        (driven(start=90, focal=40).save(tmp_path / "zoom"), {}, "another `camera.fx`"),
        (first, {"task": "motion"}, "is for segmentation"),
    ]:
        with pytest.raises(InputError, match=words):
            fieldsense.extract(bag, out, **options)
        assert contents(out) == before
    fieldsense.extract(twin, out, offset=1000)
    fieldsense.extract(twin, out, force=True)
    np.testing.assert_array_equal(read_image(out / f"train/rgb/{START}.000000000.png"), picture(20))
    assert (len(times(out / "train/rgb")), (out / "dataset.yaml").read_text()) == (27, mine)


@pytest.mark.parametrize("draw", [draw_masks, draw_shapes])
def test_force_puts_no_other_picture_under_labels(tmp_path, draw):
    fieldsense.extract(filmed([0]).save(tmp_path / "a"), out := tmp_path / "set")
    draw(out / "train")
    before = contents(out)
    with pytest.raises(InputError, match="has labels"):
        fieldsense.extract(filmed([1]).save(tmp_path / "b"), out, force=True)
    assert contents(out) == before


def test_force_keeps_the_users_poses_of_other_times(tmp_path):
    bag, path = driven().save(tmp_path / "run"), tmp_path / "set/train/poses.txt"
    path.parent.mkdir(parents=True)
    path.write_text("5 1 2 3 0 0 0 1\n")
    with pytest.raises(InputError, match="--force"):
        fieldsense.extract(bag, tmp_path / "set")
    fieldsense.extract(bag, tmp_path / "set", force=True)
    assert (len(read_tum(path)), read_tum(path)[5][2, 3]) == (21, 3)


@pytest.mark.parametrize("varied", [None, 20])
def test_damaged_first_frames_are_named_and_skipped(tmp_path, varied):
    recorder = driven()
    for topic in "/color/image_raw", "/depth/image":
        first = next(message for _, name, message in recorder.rows if name == topic)
        first.data = first.data[:5]
    done = fieldsense.extract(recorder.save(tmp_path / "run"), tmp_path / "set", varied=varied)
    assert (done.frames, [f"at {START}.000" in failure for failure in done.failed]) == (8, [True])


def test_a_rerun_finishes_what_a_kill_left(tmp_path):
    bag, move, moves = driven().save(tmp_path / "run"), shutil.move, iter(range(12))
    fieldsense.extract(bag, tmp_path / "whole")
    with (
        patch("shutil.move", lambda *paths: (next(moves), move(*paths))),
        patch("shutil.rmtree"),
        pytest.raises(StopIteration),
    ):
        fieldsense.extract(bag, tmp_path / "set")
    assert len(times(tmp_path / "set/train/rgb")) == 3
    fieldsense.extract(bag, tmp_path / "set")
    assert contents(tmp_path / "set") == contents(tmp_path / "whole")


def test_jpeg_is_kept_and_faulty_frames_are_counted(tmp_path):
    recorder, jpeg = Recorder(), cv2.imencode(".jpg", picture(0))[1].tobytes()
    for time, data in enumerate([jpeg, jpeg[:50], jpeg, jpeg]):
        recorder.compressed("/image/compressed", time, data)
    recorder.add("/image/compressed", 9, recorder.rows[0][2])
    bag = str(recorder.save(tmp_path / "run"))
    assert "/image/compressed" in CliRunner().invoke(app, ["extract", bag]).stdout
    run = CliRunner().invoke(
        app, ["extract", bag, "--out", str(tmp_path / "set"), "--topic", "eye=image/compressed"]
    )
    assert run.exit_code == 1
    assert f"/image/compressed at {START + 1}.0" in run.stderr
    assert "left out 1 frame with stamps that repeat or go back" in run.stdout
    assert list(contents(tmp_path / "set/train/eye").values()) == [jpeg] * 3


def test_faults_in_the_options(tmp_path):
    bag = driven().save(tmp_path / "run")
    for options, words in [
        ({"tolerance": 0.001}, "0.010 s from the first"),
        ({"every": "0.5"}, "10, 2s or 0.5m"),
        ({"sensors": "rgb,thermal"}, "--topic thermal="),
        ({"topics": {"../up": "/depth/image"}}, "cannot name a sensor"),
        ({"uncertain": 3}, "go together"),
        ({"task": "motion", "varied": 3}, "follow each other"),
        ({"split": "valid"}, "Did you mean val"),
        ({"world": "map"}, "camera_link, base_link"),
        ({"mount": "0,0,1,0,10,0"}, "radians"),
    ]:
        with pytest.raises(InputError, match=words):
            fieldsense.extract(bag, tmp_path / "set", **options)
        assert not (tmp_path / "set").exists()


def test_it_needs_no_pytorch(tmp_path):
    assert without_pytorch("extract", driven().save(tmp_path / "run"), tmp_path / "set")


def test_real_depth_is_the_same_raw_and_compressed(tmp_path):
    bags, seen = real_data("samples/bags"), []
    for name in "raw", "compressed", "compressedDepth":
        fieldsense.extract(bags / f"{name}.bag", tmp_path / name, sensors="depth")
        seen.append(read_image(tmp_path / name / "train/depth/1648052478.022095060.png"))
    assert seen[0].max() > 1000
    np.testing.assert_array_equal(seen, seen[:1] * 3)
