"""Writing the outputs to a new bag: ROS 1's, or ROS 2's as one MCAP file."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from fieldsense.formats.sealed import replacing_sealed
from fieldsense.robot.messages import HEADER, Msg


class BagSink:
    def __init__(self, writer: rosbag1.Writer | rosbag2.Writer) -> None:
        self._writer, self._ros1 = writer, isinstance(writer, rosbag1.Writer)
        self.types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self._serialize = self.types.serialize_ros1 if self._ros1 else self.types.serialize_cdr
        self._connections: dict[str, Any] = {}
        self._lock = threading.Lock()

    def advertise(self, topic: str, type: str) -> None:
        self._connections[topic] = self._writer.add_connection(topic, _full(type), typestore=self.types)

    def wants(self, topic: str) -> bool:
        return True

    def send(self, topic: str, message: Msg, time_ns: int) -> None:
        data = self._serialize(message.build(self._make), _full(message.type))
        with self._lock:
            self._writer.write(self._connections[topic], max(time_ns, 1), data)  # ROS 1 has no time 0
            # The library keeps an entry for each message written, though it only needs their number.
            for chunk in getattr(self._writer, "chunks", [])[-2:-1]:
                chunk.connections = {key: range(len(index)) for key, index in chunk.connections.items()}

    def _make(self, type: str, fields: dict[str, Any]) -> object:
        return self.types.types[_full(type)](**fields, **{"seq": 0} if self._ros1 and type == HEADER else {})


@contextmanager
def recording(path: Path) -> Iterator[BagSink]:
    with replacing_sealed(path) as partial:
        if path.suffix == ".bag":
            old = rosbag1.Writer(partial)
            old.set_compression(old.CompressionFormat.LZ4)
            old.compressor = _as_roslz4
            with old:
                yield BagSink(old)
            return
        # The file holds its own metadata, so the folder that the library makes is not needed.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=partial.stem) as folder:
            new = rosbag2.Writer(
                Path(folder, path.stem), version=8, storage_plugin=rosbag2.StoragePlugin.MCAP
            )
            new.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
            with new:
                yield BagSink(new)
            Path(folder, path.stem, path.name).replace(partial)


def _as_roslz4(chunk: bytes) -> bytes:
    """ROS's own decoder refuses the frames that lz4 makes by default."""
    return lz4.frame.compress(chunk, block_linked=False, content_checksum=True, store_size=False)


def _full(type: str) -> str:
    return type.replace("/", "/msg/")
