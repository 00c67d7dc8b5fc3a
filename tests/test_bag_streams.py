import weakref

import numpy as np
import pytest
from tiny_recordings import OPTICAL, Recorder, matrix, ns

from fieldsense import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.robot.config import Frames
from fieldsense.robot.rig import DEPTH, Rig, as_seen
from fieldsense.streams.bag import Bag, is_bag
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.sync import Synchroniser
from fieldsense.streams.topics import SENSORS, choose_topics, info_topic, transform_topics
from fieldsense.streams.transforms import Transforms


def small_bag(folder, kind):
    recorder = Recorder(kind)
    for time in range(3):
        recorder.image("/image", time, np.full((40, 60, 3), time, np.uint8), delay=0.25)
        recorder.audio(time + 0.5, np.arange(4))
    return recorder.save(folder / "run")


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap", "humble"])
def test_every_kind_of_bag_is_read_and_its_damage_named(tmp_path, kind):
    path = small_bag(tmp_path, kind)
    file = path if kind == "ros1" else next(path.glob("run*"))
    assert not is_bag(tmp_path)
    for given in {path, file}:
        with Bag(given) as bag:
            assert bag.ros_version == (1 if kind == "ros1" else 2)
            assert bag.topics["/image"] == Topic("/image", "sensor_msgs/msg/Image", 3)
            assert [one.stamp_ns for one in bag.messages(bag.topics)] == [ns(i / 2) for i in range(6)]
            assert not list(bag.messages([]))
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"run.* is damaged or cut short"), Bag(path) as bag:
        list(bag.messages(bag.topics))


def topics(text):
    kinds = {"camera_info": "CameraInfo", "odom": "Odometry", "goal": "PoseStamped"}
    kind = {name: kinds.get(name.rpartition("/")[2], "Image") for name in text.split()}
    return {name: Topic(name, f"any/{kind[name]}") for name in kind}


def test_topics_are_told_by_their_names():
    found = topics(
        "/cam/color/image_raw /cam/color/image_raw/compressed /cam/color/camera_info /cam/infra1/image "
        "/cam/depth/image_rect_raw /cam/depth/camera_info /cam/aligned_depth_to_color/image_raw /boson/image "
        "/goal /odom"
    )
    assert choose_topics(found, SENSORS) == {
        "rgb": "/cam/color/image_raw",
        "depth": "/cam/aligned_depth_to_color/image_raw",
        "nir": "/cam/infra1/image",
        "thermal": "/boson/image",
        "odometry": "/odom",
    }
    assert info_topic(found, "/cam/color/image_raw/compressed") == "/cam/color/camera_info"
    assert info_topic(found, "/boson/image") is None
    simulated = topics("/depth_camera/image_raw /depth_camera/depth/image_raw /goal")
    assert list(choose_topics(simulated, SENSORS).values()) == list(simulated)[:2]


def test_ambiguous_topics_are_refused_with_the_list():
    found = topics("/left/image /right/image /odom")
    with pytest.raises(InputError, match=r"/left/image, /right/image.*--topic rgb="):
        choose_topics(found, ["rgb"])
    assert choose_topics(found, ["rgb", "rear"], {"rear": "left/image"})["rgb"] == "/right/image"
    with pytest.raises(InputError, match=r"/odom has no Image.*/left/image"):
        choose_topics(found, ["rgb"], {"rgb": "/odom"})


@pytest.mark.parametrize(
    ("names", "own"),
    [
        ("/a/tf /a/tf_static /ab/tf /ab/tf_static /tf", "/ab/tf /ab/tf_static"),
        ("/tf /tf_static /a/tf", "/tf /tf_static"),
        ("/tf /spot/tf_static", "/tf /spot/tf_static"),
        ("/a/tf /b/tf", ""),
    ],
)
def test_only_the_tf_of_the_cameras_robot_is_read(names, own):
    found = {name: Topic(name, "tf2_msgs/TFMessage") for name in names.split()}
    assert set(transform_topics(found, "/ab/camera/image")) == set(own.split())


def replay(arrivals, **options):
    """From (arrival, sensor, stamp) to (when given, {sensor: stamp}), all in milliseconds."""
    synchroniser, given = Synchroniser(["rgb", "depth"], 0.02, **options), []
    for arrival, sensor, stamp in sorted(arrivals):
        given += [
            (arrival, one) for one in synchroniser.push(sensor, Message(sensor, stamp * 10**6, "", None))
        ]
    given += [(None, one) for one in synchroniser.flush()]
    return [(at, {name: one.stamp_ns // 10**6 for name, one in matched.items()}) for at, matched in given]


TIMES = range(0, 3000, 30)


@pytest.mark.parametrize("delay", [-200, 1, 300])
def test_the_nearest_is_paired_as_soon_as_it_is_there(delay):
    given = replay([(t, "rgb", t) for t in TIMES] + [(t + delay, "depth", t - 4) for t in TIMES])
    assert [matched for _, matched in given] == [{"rgb": t, "depth": t - 4} for t in TIMES]
    assert [at for at, _ in given[1:]] == [t + max(delay, 0) for t in TIMES[1:]]


def test_a_stalled_sensor_is_waited_for_once_and_taken_back():
    given = replay(
        [(t, "rgb", t) for t in TIMES] + [(t + 1, "depth", t) for t in TIMES if not 600 <= t < 2100]
    )
    assert [matched["rgb"] for _, matched in given] == list(TIMES)
    for at, matched in given:
        assert "depth" in matched or 600 <= matched["rgb"] <= 2100
        assert at - matched["rgb"] <= (540 if 600 <= matched["rgb"] < 1140 else 1)


def test_another_sensor_stands_in_for_a_stalled_leader():
    arrivals = [(t, "rgb", t) for t in TIMES if not 600 <= t < 2100] + [(t + 1, "depth", t) for t in TIMES]
    assert all("rgb" in matched for _, matched in replay(arrivals))
    given = [matched for _, matched in replay(arrivals, stand_in=True)]
    assert [matched["depth"] for matched in given] == [t for t in TIMES if not 600 <= t < 1080]
    assert all(("rgb" in matched) != (600 <= matched["depth"] < 2100) for matched in given)


@pytest.mark.parametrize("delay", [-40, 1, 40])
@pytest.mark.parametrize("second_start", [0, 60_000])
def test_time_may_jump_either_way(delay, second_start):
    stamps = [*TIMES, *(second_start + t for t in TIMES)]
    arrivals = [(30 * i, "rgb", t) for i, t in enumerate(stamps)]
    arrivals += [(30 * i + delay, "depth", t) for i, t in enumerate(stamps)]
    given = [matched for _, matched in replay(arrivals)]
    assert [matched["rgb"] for matched in given] == stamps
    assert sum(matched.get("depth") != matched["rgb"] for matched in given) <= 2 * (second_start == 0)


@pytest.mark.parametrize(("sensor", "step"), [("rgb", 0), ("depth", 0), ("rgb", 10**7), ("depth", 10**7)])
def test_few_messages_are_held(sensor, step):
    synchroniser, alive = Synchroniser(["rgb", "depth"]), weakref.WeakSet()
    for count in range(1000):
        alive.add(message := Message(sensor, count * step, "", None))
        synchroniser.push(sensor, message)
    assert len(alive) <= 130


def test_transforms_are_chained_and_interpolated():
    recorder, tree = Recorder(), Transforms(keep_s=5)
    recorder.tf("/base", "camera", matrix([1, 0, 0]))
    recorder.tf("base", "lidar", matrix([0, 0, 2]))
    recorder.tf("camera", "base", matrix([9, 9, 9]))  # it would close a loop
    for time in 1, 10, 11, 14:
        recorder.tf("odom", "base", matrix([time, 0, 0], [(time - 10) * np.pi / 2, 0, 0]), time)
    for time, topic, body in recorder.rows:
        tree.add(Message.of(topic, body, time))
    halfway = matrix([10.5 + 0.5**0.5, 0.5**0.5, 0], [np.pi / 4, 0, 0])
    np.testing.assert_allclose(tree.lookup("odom", "/camera", ns(10.5)), halfway, atol=1e-9)
    np.testing.assert_allclose(tree.lookup("lidar", "camera", ns(99)), matrix([1, 0, -2]), atol=1e-9)
    assert [tree.lookup("odom", "camera", ns(time)) for time in (1, 12, 14.1)] == [None] * 3
    assert tree.lookup("odom", "base", ns(14.1), slack_s=0.2)[0, 3] == 14
    assert tree.lookup("map", "camera") is None


@pytest.mark.parametrize("keep_s", [5, None])
def test_another_parent_erases_no_history(keep_s):
    recorder, tree = Recorder(), Transforms(keep_s)
    for time, parent in enumerate(["odom", "odom", "map", "odom"]):
        recorder.tf(parent, "base", matrix([time, 0, 0]), time)
    for time, topic, body in recorder.rows:
        tree.add(Message.of(topic, body, time))
    assert (tree.lookup("odom", "base", ns(0.5))[0, 3], tree.other_parents("base")) == (0.5, ["map"])


def test_the_robot_takes_cameras_as_extract_does():
    recorder, rig, link = Recorder(), Rig("rgb", Frames()), matrix([0.2, 0, 0.6], [0, 0.17, 0])
    recorder.tf("base_link", "camera_link", link)
    recorder.tf("camera_link", "camera", OPTICAL)
    for time, topic, body in recorder.rows:
        rig.hear_transforms(Message.of(topic, body, time))
    for frame in "camera_link", "camera":
        np.testing.assert_allclose(rig.base_from_camera(frame, ns(0)), link @ OPTICAL, atol=1e-9)
    lens = Camera(fx=30, fy=30, cx=16, cy=12, size=(32, 24))
    bent = lens.model_copy(update={"distortion": (-0.2, 0, 0, 0)})
    for own, kept in (lens.resized((64, 48)), None), (bent, bent):
        assert as_seen(DEPTH, {"rgb": lens, "depth": own}, "rgb").camera == kept
