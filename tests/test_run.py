import csv
import os
import signal
import sys
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from tiny import real_data, without_pytorch
from tiny_robot import (
    DEPTH,
    OPTICAL,
    START,
    STEP,
    STORED,
    TRAIL,
    at,
    camera_info,
    mounted,
    odometry,
    picture,
    plain,
    read_bag,
    replay,
    said,
    sound,
    stamp_of,
    stored,
    write_bag,
    write_robot,
)

import fieldsense
from fieldsense import InputError
from fieldsense.robot import devices, rerun_view
from fieldsense.robot.clocks import Clock
from fieldsense.robot.lanes import Lane
from fieldsense.robot.reckoning import Placed, Reckoner, spread
from fieldsense.robot.stages.motion import MotionStage
from fieldsense.robot.stages.segmentation import SegmentationStage
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.runtime.observer import Observer
from fieldsense.streams.messages import Message
from fieldsense.streams.video import Video, writing_video

EXACT = {"engine": "onnxruntime-fp32", "threads": 1}
BODY_FROM_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def pixels(message):
    return message.data.reshape(message.height, message.width, -1).squeeze()


def drive(steps):
    return [picture(step, plain(step)) for step in steps]


def both_sensors(steps):
    known = stored("segmentation")
    return [one for i in steps for one in (picture(i, known["rgb"]), picture(i, known["depth"], DEPTH))]


def filmed(task):
    return [picture(step, rgb) for step, rgb in enumerate(stored(task)["frames"])]


def matrix(pose):
    p, q, result = pose.position, pose.orientation, np.eye(4)
    result[:3] = np.column_stack([Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), [p.x, p.y, p.z]])
    return result


@pytest.mark.parametrize("bag", ["out.mcap", "out.bag"])
def test_labels_are_the_models_own_with_the_sources_stamp_and_frame(tmp_path, bag):
    known, (done, out) = (
        stored("segmentation"),
        replay(tmp_path, both_sensors(range(3)), outputs={"bag": bag}),
    )
    assert (done.done, done.dropped, done.failed) == ({"segmentation": 3}, {"segmentation": 0}, [])
    assert out.keys() == {"labels", "labels_color", "confidence", "diagnostics"}
    for name in "labels", "confidence":
        assert [(stamp_of(m), m.header.frame_id) for _, m in out[name]] == [
            (at(i), OPTICAL) for i in range(3)
        ]
    assert np.mean(pixels(out["labels"][0][1]) == known["both"]) > 0.999
    assert np.abs(pixels(out["confidence"][0][1]) / 255 - known["confidence"]).mean() < 0.003


def test_a_stalled_camera_is_stood_in_for_and_picked_up_again(tmp_path):
    known = stored("segmentation")
    entries = [
        *both_sensors([*range(3), *range(20, 24)]),
        *(picture(i, known["depth"], DEPTH) for i in range(3, 20)),
    ]
    _, out = replay(tmp_path, entries)
    labels = {stamp_of(m): pixels(m) for _, m in out["labels"]}
    assert np.mean(labels[at(15)] == known["only_depth"]) > 0.999
    assert np.mean(labels[at(23)] == known["both"]) > 0.999
    assert said(out, "rgb")[-3:] == ["ok", "stalled", "ok"]
    assert "rgb is missing" in said(out, "segmentation")


def test_paths_never_pause_and_stop_for_stale_or_dead_sensors_and_at_the_end(tmp_path):
    entries = [*drive([0, 1, 2, 30, 31, 33]), picture(32, np.zeros((64, 96, 3), np.uint8))]
    _, out = replay(tmp_path, entries, **TRAIL)
    times = np.array([time for time, _ in out["path"]])
    assert np.diff(times).max() <= STEP + 1000
    going = np.array([bool(m.poses) for _, m in out["path"]])
    assert going[(times > at(0)) & (times < at(6.99))].all()
    assert not going[(times > at(6.99)) & (times < at(29.99))].any()
    assert not going[-1]
    assert said(out, "trail") == [
        *("following", "stop: stale perception", "following"),
        *("stop: no usable sensor", "following", "stop: shut down"),
    ]
    assert {stamp_of(m) for _, m in out["path"] if m.poses} == {at(i) for i in (0, 1, 2, 30, 31, 33)}


def test_the_grid_lies_in_the_base_frame_by_camera_info_and_tf_that_come_late(tmp_path):
    entries = [*drive([0]), camera_info(0.5, 60, 47.5, 31.5, (96, 64)), mounted(0.5, x=0.5, z=1)]
    _, out = replay(tmp_path, entries, trail=TRAIL["trail"])
    (_, grid), (_, path) = out["grid"][0], out["path"][0]
    assert (grid.header.frame_id, path.header.frame_id, stamp_of(grid)) == ("base_link", "base_link", START)
    cells, origin = grid.data.reshape(grid.info.height, grid.info.width), grid.info.origin.position

    def cell(x, y):
        return cells[int((y - origin.y) / 0.2), int((x - origin.x) / 0.2)]

    # The frame's lowest row meets the ground at 0.5 + 60 / 32 m.
    assert [cell(2.1, 0), cell(2.7, 0), cell(4, 1), cell(2.7, 2.5)] == [-1, 0, 0, -1]
    assert path.poses[-1].pose.position.x > 4
    assert max(abs(one.pose.position.y) for one in path.poses) < 0.4


def test_a_damaged_frame_gives_a_stop_and_the_rest_are_done(tmp_path):
    entries = drive(range(3))
    entries[1][2].fields["data"] = np.zeros(5, np.uint8)
    done, out = replay(tmp_path, entries, **TRAIL)
    assert done.done == {"segmentation": 2}
    assert ["damaged" in failure for failure in done.failed] == [True]
    assert said(out, "trail")[:3] == ["following", "stop: no usable sensor", "following"]


def test_motion_and_terrain_run_together(tmp_path):
    heard = stored("terrain")
    _, out = replay(tmp_path, [*filmed("motion"), *sound(heard["sound"], 8000)], "terrain", "motion")
    assert np.mean(pixels(out["motion"][-1][1]) == 255 * stored("motion")["moving"]) > 0.995
    assert [m.status[0].message for _, m in out["terrain"]] == heard["labels"].tolist()
    assert [(stamp_of(m) - START) / 1e9 for _, m in out["terrain"]] == pytest.approx(
        np.arange(15) / 5, abs=1e-5
    )
    assert out["terrain"][0][1].header.frame_id == "mic"


def test_motion_is_given_the_cameras_pose_between_two_of_the_odometers(tmp_path, monkeypatch):
    poses, see = [], Observer.see
    monkeypatch.setattr(Observer, "see", lambda *given: poses.append(given[4]) or see(*given))
    entries = [*filmed("motion"), mounted(0, x=0.5, z=1), *(odometry(i - 0.5, i) for i in range(4))]
    replay(tmp_path, entries, "motion")
    assert np.array(poses)[:, :3, 3] == pytest.approx(np.array([[1, 0, 1], [2, 0, 1], [3, 0, 1]]))
    assert poses[0][:3, :3] == pytest.approx(BODY_FROM_OPTICAL)


def test_a_pose_is_the_bases_and_a_lost_frame_has_only_diagnostics(tmp_path):
    entries = [*filmed("localization"), picture(2, np.zeros((144, 192, 3), np.uint8))]
    _, out = replay(tmp_path, entries, "localization", mounting={"x_m": 0.3, "z_m": 0.5})
    assert [(stamp_of(m), m.header.frame_id) for _, m in out["pose"]] == [(at(0), "map"), (at(1), "map")]
    bases = [matrix(m.pose.pose) for _, m in out["pose"]]
    for base, camera in zip(bases, stored("localization")["poses"], strict=True):
        assert (base @ [0.3, 0, 0.5, 1])[:3] == pytest.approx(camera[:3, 3], abs=0.02)
        assert base[:3, :3] @ BODY_FROM_OPTICAL == pytest.approx(camera[:3, :3], abs=0.02)
    assert np.linalg.eigvalsh(out["pose"][0][1].pose.covariance.reshape(6, 6)).min() > 0
    ((_, moved),) = out["odometry"]
    assert (moved.header.frame_id, moved.child_frame_id) == ("visual_odom", "base_link")
    assert matrix(moved.pose.pose) == pytest.approx(np.linalg.inv(bases[0]) @ bases[1], abs=1e-6)
    assert said(out, "localization")[-1] == "lost"


def test_a_regressors_pose_gets_ros_axes_and_its_validation_error(tmp_path, monkeypatch):
    ahead = np.eye(4)
    ahead[2, 3] = 2
    monkeypatch.setattr(Localizer, "__call__", lambda *_, **__: Location("tracked", ahead, ahead))
    _, out = replay(tmp_path, drive([0, 1]), "localization", frames={"map_axes": "opencv"})
    (_, pose), (_, moved) = out["pose"][-1], out["odometry"][-1]
    assert matrix(pose.pose.pose)[:3] == pytest.approx(np.column_stack([np.eye(3), [2, 0, 0]]))
    assert pose.pose.covariance[0] == pytest.approx(0.000989**2, rel=0.01)
    assert (moved.child_frame_id, moved.twist.twist.linear.x) == ("camera_frame", pytest.approx(20))


def test_covariance_is_carried_as_sampled_errors_are():
    rng, step = np.random.default_rng(0), np.eye(4)
    step[:3] = np.column_stack([Rotation.from_rotvec([0.1, 0.2, 0.5]).as_matrix(), [1, 0.2, 0]])
    sigma, reckoner, ends = np.array([0.01, 0.002, 0.005, 0.003, 0.001, 0.01]), Reckoner(), np.eye(4)
    for _ in range(4):
        total, errors = reckoner.add(Placed(step, np.diag(sigma**2))), rng.normal(0, sigma, (20000, 6))
        noisy = np.tile(step, (20000, 1, 1))
        noisy[:, :3, :3] = Rotation.from_rotvec(errors[:, 3:]).as_matrix() @ step[:3, :3]
        noisy[:, :3, 3] += errors[:, :3]
        ends = ends @ noisy
    turns = Rotation.from_matrix(ends[:, :3, :3] @ total.pose[:3, :3].T).as_rotvec()
    sampled = np.cov(np.hstack([ends[:, :3, 3], turns]).T)
    assert np.abs(sampled - total.covariance).max() < 0.04 * sampled.max()
    assert spread(2, 180).diagonal() == pytest.approx([4] * 3 + [np.pi**2] * 3)


def test_a_video_gives_an_overlay_video_without_pytorch(tmp_path):
    with writing_video(tmp_path / "in.mp4", (96, 64), 20) as write:
        for step in range(4):
            write(plain(step))
    outputs = {"video": "out.mp4", "bag": "out.bag", "omit": ["confidence"], "namespace": "eyes"}
    assert without_pytorch("run", write_robot(tmp_path, source="in.mp4", outputs=outputs, **TRAIL))
    out, video = read_bag(tmp_path / "out.bag"), Video(tmp_path / "out.mp4")
    assert [stamp_of(m) for _, m in out["labels"]] == [10**9 + i * 50_000_000 for i in range(4)]
    assert "confidence" not in out
    assert (video.rate, [frame.shape for frame in video]) == (20, [(64, 160, 3)] * 4)


def test_rerun_gets_every_answer_in_a_file(tmp_path):
    pytest.importorskip("rerun", reason='needs the view extra: pip install ".[view]"')
    outputs = {"bag": "out.mcap", "rerun": "view.rrd"}
    replay(tmp_path, drive([0, 1]), "segmentation", "motion", outputs=outputs, **TRAIL)
    written = (tmp_path / "view.rrd").read_bytes()
    assert all(name in written for name in (b"camera/image", b"camera/labels", b"camera/motion", b"trail"))


def test_a_viewer_is_on_loopback_and_does_not_hold_up_the_run_when_out_of_reach(tmp_path, monkeypatch):
    rerun, reached = Mock(), threading.Event()
    monkeypatch.setattr(rerun_view, "subprocess", processes := Mock())
    rerun.RecordingStream().set_time = lambda *_, **__: reached.wait()
    monkeypatch.setitem(sys.modules, "rerun", rerun)
    monkeypatch.setattr(rerun_view, "_PARTING_S", 0)
    done, _ = replay(tmp_path, drive(range(8)), outputs={"bag": "out.mcap", "rerun": "viewer"})
    reached.set()
    assert done.done == {"segmentation": 8}
    assert "--bind 127.0.0.1" in " ".join(processes.Popen.call_args.args[0])
    rerun.RecordingStream().connect_grpc.assert_called_once_with("rerun+http://127.0.0.1:9876/proxy")
    rerun.RecordingStream().spawn.assert_not_called()


def test_rerun_is_asked_for_when_it_is_absent(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(InputError, match=r'pip install "\.\[view\]"'):
        replay(tmp_path, drive([0]), outputs={"bag": "out.mcap", "rerun": "view.rrd"})
    assert not any(tmp_path.glob("*out*"))


def test_a_slow_model_drops_frames_and_holds_up_no_other(tmp_path, monkeypatch):
    segmented, seen, segment = threading.Event(), [], SegmentationStage.__call__

    def quick(stage, frame, wiring):
        segment(stage, frame, wiring)
        if frame.stamp_ns == at(0.9):
            segmented.set()

    monkeypatch.setattr(SegmentationStage, "__call__", quick)
    monkeypatch.setattr(
        MotionStage, "__call__", lambda _, frame, __: segmented.wait(20) and seen.append(frame)
    )
    entries = [picture(i / 10, plain(i)) for i in range(10)]
    done, out = replay(tmp_path, entries, "segmentation", "motion", realtime=True)
    assert out["diagnostics"][0][0] >= START
    assert seen[-1].stamp_ns == at(0.9)
    assert (
        len(seen) + done.dropped["motion"] == 10 == done.done["segmentation"] + done.dropped["segmentation"]
    )
    assert len(seen) <= 3


def test_a_lane_keeps_the_newest():
    lane = Lane(2)
    for item in range(5):
        lane.put(item)
    lane.close()
    assert (list(lane), lane.dropped) == ([3, 4], 3)


def test_an_old_stamp_counts_as_age_unless_it_is_of_another_clock():
    clock = Clock(lambda: 100 * 10**9)
    ages = [
        clock.age_s(Message(topic, s * 10**9, "", None)) for topic, s in [("a", 99), ("a", 50), ("b", 50)]
    ]
    assert ages == [1, 50, 0]


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def number(request):
    """A signal that is not ignored, even under nohup."""
    before = signal.signal(request.param, lambda *_: None)
    yield request.param
    signal.signal(request.param, before)


def test_a_camera_that_fails_is_reopened_and_a_signal_closes_everything(tmp_path, monkeypatch, number):
    answered, segment, stop = threading.Event(), SegmentationStage.__call__, threading.Event()

    def shots():
        yield False, None
        yield True, plain()[..., ::-1].copy()
        answered.wait(20)
        os.kill(os.getpid(), number)
        while stop.wait(20):
            yield False, None

    monkeypatch.setattr(SegmentationStage, "__call__", lambda *given: segment(*given) or answered.set())
    monkeypatch.setattr(devices, "open_camera", opened := Mock(return_value=Mock(read=shots().__next__)))
    monkeypatch.setattr(devices, "_RETRY_S", 0)
    settings = TRAIL | {"trail": TRAIL["trail"] | {"max_age_s": 60}}
    robot = write_robot(
        tmp_path, source="camera:2", outputs={"bag": "out.bag", "video": "out.mp4"}, **settings
    )
    before = signal.getsignal(number)
    assert fieldsense.run(robot, stop=stop).done == {"segmentation": 1}
    assert (signal.getsignal(number), opened.call_count) == (before, 2)
    out = read_bag(tmp_path / "out.bag")
    assert said(out, "trail")[-2:] == ["following", "stop: shut down"]
    assert (out["path"][-1][1].poses, len(list(Video(tmp_path / "out.mp4")))) == ([], 1)
    with pytest.raises(InputError, match="a live run cannot be had again"):
        fieldsense.run(robot)


def test_a_microphone_is_heard_beside_a_camera(tmp_path, monkeypatch):
    heard, stop = stored("terrain"), threading.Event()
    monkeypatch.setattr(devices, "open_camera", lambda _: Mock(read=lambda: (False, None)))

    def microphone(_):
        yield from ((chunk[:, None], 8000, i / 10) for i, chunk in enumerate(heard["sound"].reshape(-1, 800)))
        stop.set()

    monkeypatch.setattr(devices, "microphone", microphone)
    fieldsense.run(write_robot(tmp_path, "terrain", "motion", source="camera", microphone=True), stop=stop)
    assert [m.status[0].message for _, m in read_bag(tmp_path / "out.mcap")["terrain"]] == heard[
        "labels"
    ].tolist()


def test_a_crash_still_sends_a_stop_and_keeps_the_bag(tmp_path, monkeypatch):
    work = SegmentationStage._work
    monkeypatch.setattr(
        SegmentationStage, "_work", lambda stage, *rest: 1 / 0 if stage.done else work(stage, *rest)
    )
    with pytest.raises(ZeroDivisionError):
        replay(tmp_path, drive(range(3)), **TRAIL)
    assert said(read_bag(tmp_path / "out.mcap"), "trail") == ["following", "stop: shut down"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"realtme": True}, "realtme is not a known key. Did you mean realtime"),
        ({"trail": {"widht_m": 1}}, "Did you mean width_m"),
        ({"trail": {"costs": {"grund": 0}}}, "trail.costs names grund.*Did you mean ground"),
        ({"outputs": {}}, "would go nowhere"),
        ({"outputs": {"bag": "out"}}, "should end in .mcap or .bag"),
        ({"outputs": {"bag": "out.bag", "omit": ["lables"]}}, "Did you mean labels"),
        ({"outputs": {"bag": "in.mcap"}}, "over the source"),
        ({"outputs": {"bag": "mine.bag"}}, "mine.bag exists.*--force"),
        ({"source": "ros"}, "does not exist. As `source`, give"),
        ({"source": "ros1", "outputs": {"ros": "ros2"}}, "Use one ROS"),
        ({"topics": {"rbg": "/a"}}, "Did you mean rgb"),
        ({"topics": {"rgb": "/a"}}, "in.mcap: /a is no topic. These could be rgb: /camera/color"),
        ({"models": [str(STORED / "terrain-1")]}, "no topic that looks like audio"),
        ({"models": [str(STORED / "terrain-1")] * 2}, "both for terrain"),
        ({"models": str(STORED / "terrain-1"), "trail": None}, "needs a segmentation model"),
        ({"trail": TRAIL["trail"]}, "needs the camera's calibration"),
        ({**TRAIL, "mounting": None}, "needs the place of camera_optical_frame in base_link"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, settings, words):
    write_bag(tmp_path / "in.mcap", drive([0]))
    (tmp_path / "mine.bag").write_text("mine")
    robot, before = write_robot(tmp_path, **settings), {*tmp_path.iterdir()}
    with pytest.raises(InputError, match=words):
        fieldsense.run(robot)
    assert {*tmp_path.iterdir()} == before


def test_predict_labels_a_bags_frames_by_their_time(tmp_path):
    known = stored("segmentation")
    bag = write_bag(tmp_path / "in.bag", [*both_sensors(range(2)), picture(0, plain(), "/rear/color/image")])
    model, out = STORED / "segmentation-1", tmp_path / "out"
    with pytest.raises(InputError, match=r"in.bag: 2 topics could be rgb.*--topic rgb="):
        fieldsense.predict(model, bag, out, **EXACT)
    done = fieldsense.predict(model, bag, out, topics={"rgb": "/camera/color/image_raw"}, **EXACT)
    assert (done.frames, done.faults) == (2, {})
    assert np.mean(np.array(Image.open(out / "labels/1700000000.223456789.png")) == known["both"]) > 0.999


def test_predict_finds_motion_terrain_and_poses_in_a_bag(tmp_path):
    heard, out = stored("terrain"), tmp_path / "out"
    bag = write_bag(tmp_path / "drive.mcap", [*filmed("motion"), *sound(heard["sound"], 8000)])
    fieldsense.predict(STORED / "motion-1", bag, out, overlays=True, **EXACT)
    mask = np.array(Image.open(out / "drive/motion/1700000000.323456789.png"))
    assert np.mean(mask == stored("motion")["moving"]) > 0.995

    fieldsense.predict(STORED / "terrain-1", bag, out, **EXACT)
    rows = list(csv.DictReader((out / "predictions.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == heard["labels"].tolist()
    assert (rows[1]["file"], rows[1]["start_s"]) == ("drive.mcap", "1700000000.323")

    fieldsense.predict(
        STORED / "localization-1", write_bag(tmp_path / "room.bag", filmed("localization")), out
    )
    poses = np.loadtxt(out / "room/poses.txt")
    assert poses[:, 0] == pytest.approx([at(0) / 1e9, at(1) / 1e9], abs=1e-5)
    assert poses[:, 1:4] == pytest.approx(stored("localization")["poses"][:, :3, 3], abs=0.02)


def test_a_real_recording_is_run(tmp_path):
    bag = real_data("samples/bags/single_depth_color_640x480.bag")
    done = fieldsense.run(write_robot(tmp_path, source=str(bag)))
    assert done.done["segmentation"]
    assert not done.failed
