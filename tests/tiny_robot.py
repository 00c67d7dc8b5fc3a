"""Bags for the stored models to run on, and what comes out."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml
from rosbags.highlevel import AnyReader
from rosbags.typesys import get_types_from_msg

import fieldsense
from benchmarks.robot import depth_image
from fieldsense.robot import messages
from fieldsense.robot.messages import Msg, header
from fieldsense.robot.recording import recording

STORED = Path(__file__).parent / "stored"
START, STEP = 1_700_000_000_123_456_789, 100_000_000
RGB, DEPTH, OPTICAL = "/camera/color/image_raw", "/camera/depth/image_raw", "camera_optical_frame"
TRAIL = {
    "trail": {"costs": {"ground": 0}, "resolution_m": 0.2},
    "camera": {"fx": 60, "fy": 60, "cx": 47.5, "cy": 31.5},
    "mounting": {"z_m": 1},
}
_AUDIO = {
    "AudioData": "uint8[] data",
    "AudioDataStamped": "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    "AudioInfo": "uint32 sample_rate\nstring sample_format",
}


def stored(task):
    with np.load(STORED / f"{task}-1.npz") as file:
        return dict(file)


def plain(seed=0):
    """Sky over level ground, in the colours that the stored model knows."""
    rows = np.repeat([(90, 150, 230), (70, 130, 50)], 32, axis=0)[:, None]
    return (rows + np.random.default_rng(seed).normal(0, 6, (64, 96, 3))).clip(0, 255).astype(np.uint8)


def at(step):
    return START + round(step * STEP)


def picture(step, pixels, topic=RGB):
    make = depth_image if pixels.dtype == np.uint16 else messages.image
    return topic, at(step), make(header(at(step), OPTICAL), pixels)


def camera_info(step, fx, cx, cy, size):
    roi = Msg("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    lens = {"distortion_model": "plumb_bob", "d": np.zeros(5), "r": np.zeros(9), "p": np.zeros(12)}
    info = Msg(
        "sensor_msgs/CameraInfo",
        header=header(at(step), OPTICAL),
        **{"width": size[0], "height": size[1], "binning_x": 0, "binning_y": 0, "roi": roi, **lens},
        k=np.array([fx, 0, cx, 0, fx, cy, 0, 0, 1.0]),
    )
    return "/camera/color/camera_info", at(step), info


def mounted(step, x, z):
    """A level camera that looks ahead, on tf_static."""
    placed = Msg(
        "geometry_msgs/Transform",
        translation=Msg("geometry_msgs/Vector3", x=x, y=0, z=z),
        rotation=Msg("geometry_msgs/Quaternion", x=-0.5, y=0.5, z=-0.5, w=0.5),
    )
    link = Msg(
        "geometry_msgs/TransformStamped",
        header=header(at(step), "base_link"),
        child_frame_id=OPTICAL,
        transform=placed,
    )
    return "/tf_static", at(step), Msg("tf2_msgs/TFMessage", transforms=[link])


def odometry(step, x):
    pose, none = np.eye(4), np.zeros((6, 6))
    pose[0, 3] = x
    return (
        "/odom",
        at(step),
        messages.odometry(header(at(step), "odom"), "base_link", pose, none, none[0], none),
    )


def sound(samples, rate):
    yield (
        "/audio/audio_info",
        START,
        Msg("audio_common_msgs/AudioInfo", sample_rate=rate, sample_format="F32LE"),
    )
    for step, chunk in enumerate(samples.reshape(-1, rate // 10)):
        audio = Msg("audio_common_msgs/AudioData", data=chunk.view(np.uint8))
        yield (
            "/audio/audio",
            at(step),
            Msg("audio_common_msgs/AudioDataStamped", header=header(at(step), "mic"), audio=audio),
        )


def write_bag(path, entries):
    entries = sorted(entries, key=lambda entry: entry[1])
    with recording(path) as sink:
        for name, definition in _AUDIO.items():
            sink.types.register(get_types_from_msg(definition, f"audio_common_msgs/msg/{name}"))
        for topic, kind in {topic: message.type for topic, _, message in entries}.items():
            sink.advertise(topic, kind)
        for topic, time, message in entries:
            sink.send(topic, message, time)
    return path


def write_robot(folder, *tasks, **settings):
    usual = {
        "source": "in.mcap",
        "models": [str(STORED / f"{task}-1") for task in tasks or ["segmentation"]],
        "engine": "onnxruntime-fp32",
        "threads": 1,
        "outputs": {"bag": "out.mcap"},
    }
    (folder / "robot.yaml").write_text(yaml.safe_dump(usual | settings))
    return folder / "robot.yaml"


def read_bag(path):
    """By the topic's last word, each message with the time at which it was sent."""
    found = defaultdict(list)
    with AnyReader([path]) as reader:
        for one, time, data in reader.messages():
            found[one.topic.rpartition("/")[2]].append((time, reader.deserialize(data, one.msgtype)))
    return found


def replay(folder, entries, *tasks, **settings):
    write_bag(folder / "in.mcap", entries)
    done = fieldsense.run(write_robot(folder, *tasks, **settings))
    return done, read_bag(next(folder.glob("out.[mb][ca]*")))


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def said(out, name):
    """What the diagnostics said of one part, without repeats."""
    texts = [s.message for _, m in out["diagnostics"] for s in m.status if s.name == f"fieldsense: {name}"]
    return [text for text, before in zip(texts, [None, *texts], strict=False) if text != before]
