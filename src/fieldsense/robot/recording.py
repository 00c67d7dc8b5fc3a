"""Writing the outputs to a new bag: ROS 1's, or ROS 2's as one MCAP file."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from fieldsense.errors import InputError
from fieldsense.formats.sealed import replacing_sealed
from fieldsense.robot.messages import HEADER, Msg


class BagSink:
    def __init__(self, writer: rosbag1.Writer | rosbag2.Writer) -> None:
        self._writer, self._ros1 = writer, isinstance(writer, rosbag1.Writer)
        self.types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self._serialize = self.types.serialize_ros1 if self._ros1 else self.types.serialize_cdr
        self._connections: dict[str, Any] = {}
        self._lock, self._open = threading.Lock(), True
        self._error: OSError | None = None
        self.used = False

    def advertise(self, topic: str, type: str) -> None:
        self._connections[topic] = self._writer.add_connection(topic, _full(type), typestore=self.types)

    def wants(self, topic: str) -> bool:
        return True

    def send(self, topic: str, message: Msg, time_ns: int) -> None:
        data = self._serialize(message.build(self._make), _full(message.type))
        with self._lock:
            if not self._open:
                return
            self.used = True
            try:
                self._writer.write(self._connections[topic], max(time_ns, 1), data)  # ROS 1 has no time 0
            except OSError as error:  # raised only once, so that the last stop reaches the other sinks
                self._open, self._error = False, error
                raise
            # The library keeps an entry for each message written, though it only needs their number.
            for chunk in getattr(self._writer, "chunks", [])[-2:-1]:
                chunk.connections = {key: range(len(index)) for key, index in chunk.connections.items()}

    def close(self) -> None:
        """It takes nothing more, as from a model that was given up on. Raises if a write has failed."""
        with self._lock:
            self._open = False
        if self._error:
            raise self._error

    def _make(self, type: str, fields: dict[str, Any]) -> object:
        return self.types.types[_full(type)](**fields, **{"seq": 0} if self._ros1 and type == HEADER else {})


@contextmanager
def recording(path: Path, sealed: bool = True) -> Iterator[BagSink]:
    """If the disk fails, what was written is kept under a name that the error gives."""
    with (
        replacing_sealed(path, sealed) as partial,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=partial.stem) as folder,
    ):
        writer, file = _writer(Path(folder, path.name))
        sink = BagSink(writer)
        try:
            with writer, closing(sink):
                yield sink
        except OSError as error:
            if not sink.used:
                raise
            kept = file.replace(path.with_stem(f"{path.stem}.partial-{time.strftime('%Y%m%d-%H%M%S')}"))
            raise InputError(
                f"{path} was cut short: {error.strerror or error}. What was written is in {kept}. "
                "Free some space, and mend it with `rosbag reindex` or `mcap recover`."
            ) from error
        file.replace(partial)


def _writer(path: Path) -> tuple[rosbag1.Writer | rosbag2.Writer, Path]:
    """And its file. An MCAP file holds its own metadata, so the folder around it is not needed."""
    if path.suffix == ".bag":
        old = rosbag1.Writer(path)
        old.set_compression(old.CompressionFormat.LZ4)
        old.compressor = _as_roslz4
        return old, path
    new = rosbag2.Writer(path.with_suffix(""), version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
    new.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    return new, path.with_suffix("") / path.name


def _as_roslz4(chunk: bytes) -> bytes:
    """ROS's own decoder refuses the frames that lz4 makes by default."""
    return lz4.frame.compress(chunk, block_linked=False, content_checksum=True, store_size=False)


def _full(type: str) -> str:
    return type.replace("/", "/msg/")
