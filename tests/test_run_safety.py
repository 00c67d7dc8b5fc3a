"""What must stop the robot, and what must not be lost."""

import errno
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from tiny_robot import (
    DEPTH,
    OPTICAL,
    RGB,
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
    stamp_of,
    write_bag,
    write_robot,
)

import fieldsense
from fieldsense import InputError
from fieldsense.geometry.poses import mounted_pose
from fieldsense.robot import devices, pipeline, sources
from fieldsense.robot.clocks import Clock
from fieldsense.robot.config import Frames, Timing
from fieldsense.robot.continuity import Leaps, odom_from_base
from fieldsense.robot.intake import Intake
from fieldsense.robot.rig import Rig
from fieldsense.robot.stages import segmentation
from fieldsense.robot.stages.segmentation import SegmentationStage
from fieldsense.robot.trail import TrailFollower
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.sync import Synchroniser

UNMOUNTED = {"trail": TRAIL["trail"], "camera": TRAIL["camera"]}


def drive(steps):
    return [picture(step, plain(step)) for step in steps]


def ground(step, seed=None):
    """Depth for `plain`."""
    metres = 60 / np.maximum(np.arange(64) - 31.5, 7.5)[:, None]
    noise = np.random.default_rng(step if seed is None else seed).integers(3, size=(64, 96))
    return picture(step, (1000 * metres + noise).astype(np.uint16), DEPTH)


def on_tf(step, z):
    return "/tf", *mounted(step, 0, z)[1:]


def followed(out):
    """The steps that gave a path."""
    return sorted({round((stamp_of(m) - at(0)) / 1e8) for _, m in out["path"] if m.poses})


@pytest.fixture
def rgb_labels(monkeypatch):
    """The model reads RGB alone, and so depth is only the follower's."""
    call = Segmenter.__call__
    monkeypatch.setattr(Segmenter, "__call__", lambda model, given, **_: call(model, rgb=given["rgb"]))


def test_a_frozen_camera_stops_the_robot_until_it_moves(tmp_path):
    _, out = replay(tmp_path, [*(picture(i, plain()) for i in range(8)), *drive([8])], **TRAIL)
    assert said(out, "trail")[:3] == ["following", "stop: frozen sensor", "following"]
    assert {*followed(out)} - {5} == {0, 1, 2, 3, 4, 8}


def test_frozen_depth_stops_the_robot_though_the_labels_do_not_need_it(tmp_path, rgb_labels):
    _, out = replay(tmp_path, [*drive(range(8)), *(ground(i, seed=0) for i in range(8))], **TRAIL)
    assert said(out, "trail")[:2] == ["following", "stop: frozen sensor"]


def test_without_its_depth_the_last_path_runs_out(tmp_path, rgb_labels):
    entries = [*drive(range(14)), *map(ground, [0, 1, 3, 12, 13])]
    _, out = replay(tmp_path, entries, **TRAIL)
    assert followed(out) == [0, 1, 3, 13]  # stalled depth is not waited for at 12
    assert said(out, "trail")[-3:] == ["stop: no depth", "following", "stop: shut down"]
    assert said(out, "trail depth")[-3:] == ["used", "lost", "used"]
    assert said(out, "trail odometry") == ["none"]

    _, out = replay(tmp_path, entries, topics={"depth": None}, **TRAIL)
    assert (followed(out), said(out, "trail depth")) == ([*range(14)], ["off"])


def test_late_odometry_is_extrapolated_briefly_and_then_stops_the_robot(tmp_path):
    entries = [*drive(range(15)), *(odometry(i, i / 10) for i in range(-1, 6))]
    _, out = replay(tmp_path, entries, **TRAIL)
    assert followed(out) == [*range(8)]
    assert said(out, "trail")[-2:] == ["stop: no odometry", "stop: shut down"]
    assert said(out, "trail odometry") == ["used", "lost"]


def test_odometry_that_was_never_in_time_is_not_taken_for_none(tmp_path):
    entries = [*drive(range(2)), odometry(-20, 0)]
    assert followed(replay(tmp_path, entries, **TRAIL)[1]) == []
    assert followed(replay(tmp_path, entries, topics={"odometry": None}, **TRAIL)[1]) == [0, 1]


def test_extrapolation_keeps_the_speed_and_the_turn():
    def on_circle(stamp_ns, _=0):
        angle = stamp_ns / 1e9
        return mounted_pose((np.sin(angle), -np.cos(angle), 0), angle)

    rig = Mock(odom_from_base=lambda stamp_ns, _: on_circle(stamp_ns) if stamp_ns <= 10**9 else None)
    assert odom_from_base(rig, 1_200_000_000) == pytest.approx(on_circle(1_200_000_000))


@pytest.mark.parametrize(
    ("seconds", "x", "leapt"),
    [(0.1, 0.1, False), (0.1, 2, True), (60, 0.5, False), (60, 5, True), (-9, 0, True)],
)
def test_a_leap_is_more_than_the_robot_could_have_driven(seconds, x, leapt):
    leaps, moved = Leaps(0.5), np.eye(4)
    moved[0, 3] = x
    assert [leaps.before(np.eye(4), 0), leaps.before(moved, round(seconds * 1e9))] == [False, leapt]


def test_the_ground_is_remembered_as_the_camera_moves_but_not_as_the_pose_leaps(tmp_path, monkeypatch):
    made, heights, call = Mock(wraps=TrailFollower), [], TrailFollower.__call__
    monkeypatch.setattr(segmentation, "TrailFollower", made)
    monkeypatch.setattr(TrailFollower, "reset", lambda _: heights.append("reset"))
    monkeypatch.setattr(
        TrailFollower,
        "__call__",
        lambda follower, *rest: (
            heights.append(follower.camera.base_from_camera[2][3]) or call(follower, *rest)
        ),
    )
    poses = [odometry(0, 0), odometry(1, 0.1), odometry(2, 9)]
    replay(tmp_path, [*drive(range(3)), *poses, on_tf(0, 1), on_tf(1, 0.9), on_tf(2, 0.9)], **UNMOUNTED)
    assert (made.call_count, heights) == (1, [1, 0.9, "reset", 0.9])


def test_trainings_mounting_is_warned_of_and_never_returned_to(tmp_path, monkeypatch):
    trained = Mock(base_from_camera=mounted_pose((0, 0, 1), 0).tolist())
    assume = Rig.assume
    monkeypatch.setattr(Rig, "assume", lambda rig, _: assume(rig, trained))
    done, out = replay(tmp_path, [*drive([0, 10, 20, 21]), on_tf(10, 1)], **UNMOUNTED)
    assert followed(out) == [0, 10]
    assert said(out, "mounting") == ["as in training"]
    assert "fieldsense: mounting" not in [status.name for status in out["diagnostics"][-1][1].status]
    assert said(out, "trail")[-2] == "stop: no calibration"
    assert [OPTICAL in failure for failure in done.failed] == [True]


def test_a_frame_before_its_calibration_is_no_failure(tmp_path):
    entries = [*drive([0, 5, 10]), camera_info(8, 60, 47.5, 31.5, (96, 64)), mounted(8, x=0, z=1)]
    done, out = replay(tmp_path, entries, trail=TRAIL["trail"])
    assert (done.failed, said(out, "trail")[-3:-1]) == ([], ["stop: no calibration", "following"])


@pytest.mark.parametrize(
    ("times", "ages"),
    [
        ([(100, 50), (101, 101), (150, 102)], [0, 0, 48]),  # an old first message
        ([(100, 50), (101, 52), (105, 53)], [0, 0, 3]),  # another clock, and a lag
        ([(100, 50), (101, 1), (103, 2)], [0, 0, 1]),  # which is reset
    ],
)
def test_a_lag_counts_whatever_the_first_stamp_was(times, ages):
    clock = Clock(iter(now * 10**9 for now, _ in times).__next__)
    assert [clock.age_s(Message("a", stamp * 10**9, "", None)) for _, stamp in times] == ages


def test_a_camera_is_taken_back_from_a_stand_in_whose_clock_is_ahead():
    sync, given = Synchroniser(["rgb", "depth"], stand_in=True), []
    for step in range(30):
        given += sync.push("depth", Message("depth", at(step + 600), "", None))
        if not 5 <= step < 20:
            given += sync.push("rgb", Message("rgb", at(step), "", None))
    stamps = [one["rgb"].stamp_ns for one in (*given, *sync.flush()) if "rgb" in one]
    assert stamps[-10:] == [at(step) for step in range(20, 30)]


def test_a_doubtful_newcomer_holds_up_no_other_topic(monkeypatch):
    said = []
    monkeypatch.setattr(sources.log, "warning", lambda text, *values: said.append(text % values))
    kinds = dict.fromkeys([RGB, "/a/depth", "/b/depth", "/nir"], "Image") | {"/odom": "Odometry"}
    intake = Intake(["rgb", "depth", "nir", "odometry"], Rig("rgb", Frames()), Timing(), {}, {}, False)
    intake.counts["rgb"], heard = 1, []

    def subscribe(topic, _):
        if topic.name == "/nir":
            raise InputError("No library.")
        heard.append(topic.name)

    node = Mock(alive=iter([True, True, False]).__next__, subscribe=subscribe)
    node.topics.return_value = {name: Topic(name, kind) for name, kind in kinds.items()}
    monkeypatch.setattr(sources, "_DISCOVERY_S", 0)
    sources._Subscriber(node, intake, "/fieldsense", threading.Event())(Mock())
    assert heard == [RGB, "/odom"]
    assert [" ".join(said).count(words) for words in ("could be depth", "No library")] == [1, 1]


def test_a_hung_model_is_given_up_on_and_no_replay_replaces_the_live_files(tmp_path, monkeypatch):
    stop, over = threading.Event(), threading.Event()
    camera = Mock(read=lambda: (not stop.wait(0.01), plain()))
    with monkeypatch.context() as patch:
        patch.setattr(devices, "open_camera", lambda _: camera)
        patch.setattr(SegmentationStage, "_work", lambda *_: stop.set() or (over.wait(20) and None))
        patch.setattr(pipeline, "_MODEL_PATIENCE_S", 0)
        done = fieldsense.run(write_robot(tmp_path, source="camera", **TRAIL), stop=stop)
    over.set()
    assert ["given up" in failure for failure in done.failed] == [True]
    assert said(read_bag(tmp_path / "out.mcap"), "trail")[-1] == "stop: shut down"
    with pytest.raises(InputError, match=r"out.mcap exists.*--force"):
        replay(tmp_path, drive([0]))


@pytest.mark.parametrize(("bag", "library"), [("out.bag", rosbag1), ("out.mcap", rosbag2)])
@pytest.mark.parametrize("failing", ["write", "close"])
def test_a_full_disk_leaves_what_was_recorded(tmp_path, monkeypatch, bag, library, failing):
    write_bag(tmp_path / "in.mcap", drive([0]))
    monkeypatch.setattr(library.Writer, failing, Mock(side_effect=OSError(errno.ENOSPC, "No space")))
    with pytest.raises(InputError, match="No space") as error:
        fieldsense.run(write_robot(tmp_path, outputs={"bag": bag}))
    (kept,) = tmp_path.glob("out*")
    assert f"is in {kept}." in str(error.value)
    assert kept.stat().st_size
    assert not any(tmp_path.glob(".*partial*"))
