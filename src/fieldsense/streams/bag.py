"""Reading ROS 1 and ROS 2 bags, with no ROS installed."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from fieldsense.errors import InputError
from fieldsense.streams.messages import Message, Topic

__all__ = ["BAG_SUFFIXES", "Bag", "Message", "Topic", "is_bag"]

BAG_SUFFIXES = ".bag", ".db3", ".mcap"
_AUDIO_TYPES = {
    "AudioData": "uint8[] data",
    "AudioDataStamped": "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    "AudioInfo": "uint8 channels\nuint32 sample_rate\nstring sample_format\n"
    "uint32 bitrate\nstring coding_format",
}


def is_bag(path: Path) -> bool:
    """By its name, or for a ROS 2 folder by the names in it."""
    if path.is_dir():
        return any(any(path.glob(pattern)) for pattern in ("*.db3", "*.mcap", "*.db3.zstd", "*.mcap.zstd"))
    return path.suffix in BAG_SUFFIXES or path.name.endswith(".bag.active")


class Bag:
    """A .bag file, a ROS 2 folder, or one .db3 or .mcap file of such a folder. Use it in `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path = Path(path)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a .bag file, or a ROS 2 bag's folder.")
        if not is_bag(path):
            raise InputError(
                f"{path} is not a bag. Give a .bag, .db3 or .mcap file, or a ROS 2 bag's folder."
            )
        if path.is_dir() and not (path / "metadata.yaml").exists():
            raise InputError(f"{path} has no metadata.yaml. Give a file in it, or run `ros2 bag reindex`.")
        self.ros_version = 1 if path.is_file() and path.suffix in (".bag", ".active") else 2
        self.topics: dict[str, Topic] = {}

    def __enter__(self) -> Self:
        with self._reading():
            self._reader = (rosbag1.Reader if self.ros_version == 1 else rosbag2.Reader)(self.path)
            self._reader.open()
            self.topics = {
                name: Topic(name, topic.connections[0].msgtype, topic.msgcount)
                for name, topic in self._reader.topics.items()
            }
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    @property
    def seconds(self) -> float:
        """From the first message's recording to the last's."""
        return max(self._reader.duration, 0) / 1e9

    def messages(self, topics: Iterable[str]) -> Iterator[Message]:
        """In order of recording. Only one chunk of the bag is in memory at a time."""
        wanted = set(topics)
        if missing := sorted(wanted - self.topics.keys()):
            raise InputError(f"{self.path} has no topic {missing[0]}. `fieldsense extract BAG` lists them.")
        connections = [
            one
            for one in self._reader.connections
            if one.topic in wanted and one.msgtype == self.topics[one.topic].type
        ]
        with self._reading():
            decoders = {one.id: self._decoder(one) for one in connections}
            # No connections would mean all of them.
            for one, time, data in self._reader.messages(connections) if connections else ():
                yield Message.of(one.topic, decoders[one.id](data, one.msgtype), time)

    def first(self, topic: str) -> Message | None:
        return next(self.messages([topic]), None)

    def depth_unit(self, topic: str) -> float | None:
        """Metres per unit, as RealSense's own recorder states it. Not all its cameras count millimetres."""
        device = "/".join(topic.split("/")[:3])
        options = {f"{device}/option/Depth{gap}Units/value" for gap in " _"} & self.topics.keys()
        if not (stated := next(self.messages(options), None) if options else None):
            return None
        if not 0 < stated.body.data < math.inf:
            raise InputError(f"{self.path}: {stated.topic} is {stated.body.data}. Remove that topic.")
        return float(f"{stated.body.data:.6g}")

    def _decoder(self, connection: Connection) -> Callable[[Any, str], object]:
        """A topic at a time, so that a faulty definition of one that is not read does no harm."""
        if connection.msgdef.format == MessageDefinitionFormat.MSG and connection.msgdef.data:
            types = _defined(connection.msgdef.data, connection.msgtype)
        elif connection.msgtype not in (types := _standard()).types:
            raise InputError(
                f"{self.path} does not define {connection.msgtype}, the type of {connection.topic}. "
                "Choose another topic, or record as MCAP."
            )
        return types.deserialize_ros1 if self.ros_version == 1 else types.deserialize_cdr

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        # Damage surfaces as the error of whichever parser, decompressor or database meets it.
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"{self.path} cannot be read: {error.strerror}.") from error
            cause = " ".join(str(error).split())[:100].rstrip(".") or type(error).__name__
            remedy = "`rosbag reindex`" if self.ros_version == 1 else "`ros2 bag reindex` or `mcap recover`"
            raise InputError(
                f"{self.path} is damaged or cut short ({cause}). Copy it again, or repair it with {remedy}."
            ) from error


@cache
def _defined(definition: str, name: str) -> Typestore:
    types = get_typestore(Stores.EMPTY)
    types.register(get_types_from_msg(definition, name))
    return types


@cache
def _standard() -> Typestore:
    """For ROS 2 bags before Iron, which hold no definitions."""
    types = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in _AUDIO_TYPES.items():
        types.register(get_types_from_msg(definition, f"audio_common_msgs/msg/{name}"))
    return types
