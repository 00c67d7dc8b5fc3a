"""Small bags of every kind, written with rosbags from messages whose contents are known."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

START = 1_700_000_000
_MORE = {
    "audio_common_msgs/msg/AudioData": "uint8[] data",
    "audio_common_msgs/msg/AudioInfo": "uint8 channels\nuint32 sample_rate\nstring sample_format\n"
    "uint32 bitrate\nstring coding_format",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}


def ns(seconds):
    return START * 10**9 + round(seconds * 1e9)


def matrix(position, turn=(0, 0, 0)):
    """`turn` is yaw, pitch and roll."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("ZYX", turn).as_matrix(), position
    return pose


OPTICAL = matrix([0, 0, 0], [-np.pi / 2, 0, -np.pi / 2])


@cache
def _store(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, text in _MORE.items():
        if name not in store.types:
            store.register(get_types_from_msg(text, name))
    return store


class Recorder:
    """`kind` is ros1, sqlite3, mcap, or humble: sqlite3 with no message definitions. Times are in seconds."""

    def __init__(self, kind="ros1"):
        self.kind, self.ros1, self.rows = kind, kind == "ros1", []
        self.store = _store(self.ros1)

    def make(self, name, *values, **fields):
        return self.store.types[name.replace("/", "/msg/")](*values, **fields)

    def add(self, topic, time, message):
        self.rows.append((ns(time), topic, message))

    def header(self, time, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(ns(time), 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def image(self, topic, time, pixels, frame="camera_optical", delay=0.01):
        encoding = {"uint8": "rgb8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        shape = *pixels.shape[:2], encoding, 0, pixels[0].nbytes
        self.add(topic, time + delay, self.make("sensor_msgs/Image", self.header(time, frame), *shape, data))

    def compressed(self, topic, time, data, form="bgr8; jpeg compressed bgr8"):
        head, data = self.header(time, "camera_optical"), np.frombuffer(data, np.uint8)
        self.add(topic, time, self.make("sensor_msgs/CompressedImage", head, form, data))

    def camera_info(self, topic, size, focal):
        k = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1.0]])
        lens = "plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), np.pad(k, [(0, 0), (0, 1)]).ravel()
        roi = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        head = self.header(0, "camera_optical")
        self.add(topic, 0, self.make("sensor_msgs/CameraInfo", head, *size[::-1], *lens, 0, 0, roi))

    def tf(self, parent, child, pose, time=None):
        body = self._rigid("Transform", "Vector3", pose)
        one = self.make("geometry_msgs/TransformStamped", self.header(time or 0, parent), child, body)
        self.add("/tf_static" if time is None else "/tf", time or 0, self.make("tf2_msgs/TFMessage", [one]))

    def odometry(self, time, pose, topic="/odom"):
        zero, none = self.make("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.zeros(36)
        twist = self.make("geometry_msgs/Twist", zero, zero)
        parts = (
            self.make("geometry_msgs/PoseWithCovariance", self._rigid("Pose", "Point", pose), none),
            self.make("geometry_msgs/TwistWithCovariance", twist, none),
        )
        self.add(topic, time, self.make("nav_msgs/Odometry", self.header(time, "odom"), "base_link", *parts))

    def pose(self, topic, time, pose):
        body = self._rigid("Pose", "Point", pose)
        self.add(topic, time, self.make("geometry_msgs/PoseStamped", self.header(time, "map"), body))

    def audio_info(self, rate, coding="wave"):
        self.add(
            "/audio/audio_info", 0, self.make("audio_common_msgs/AudioInfo", 1, rate, "S16LE", 0, coding)
        )

    def audio(self, arrival, samples):
        data = samples.astype("<i2").view(np.uint8)
        self.add("/audio/audio", arrival, self.make("audio_common_msgs/AudioData", data))

    def save(self, path):
        path = path.with_suffix(".bag") if self.ros1 else path
        plugin = rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
        serialize, connections = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr, {}
        with writer:
            for time, topic, message in sorted(self.rows, key=lambda row: row[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                writer.write(connections[topic], time, serialize(message, message.__msgtype__))
        if self.kind == "humble":
            with closing(sqlite3.connect(next(path.glob("*.db3")))) as database:
                database.executescript(
                    "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
                )
        return path

    def _rigid(self, name, point, pose):
        turn = self.make("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
        return self.make(f"geometry_msgs/{name}", self.make(f"geometry_msgs/{point}", *pose[:3, 3]), turn)
