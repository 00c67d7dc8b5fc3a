"""From a source's topics and messages to frames and chunks of sound."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.robot.config import Timing
from fieldsense.robot.readings import Chunk, Frame, Heard
from fieldsense.robot.rig import Rig
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.sync import Matched, Synchroniser
from fieldsense.streams.topics import choose_topics, info_topic, transform_topics

AUDIO, ODOMETRY = "audio", "odometry"
_AHEAD_NS, _MOST_AHEAD = 300_000_000, 64


def main_first(sensors: Iterable[str]) -> list[str]:
    """Each once, led by the camera on whose grid the answers lie."""
    return sorted(dict.fromkeys(sensors), key=lambda name: (name != "rgb", name in (AUDIO, ODOMETRY)))


class Intake:
    """`sensors` are those to look for, the main camera first. Any thread may call it.

    `named` gives some their topic, or None to do without. With `placed`, tf is read too.
    """

    def __init__(
        self,
        sensors: Sequence[str],
        rig: Rig,
        timing: Timing,
        named: Mapping[str, str | None],
        scales: Mapping[str, float],
        placed: bool,
    ) -> None:
        if odd := [name for name in (*named, *scales) if name not in sensors]:
            raise InputError(f"No model reads a sensor named {odd[0]}. {suggestion(odd[0], sensors)}")
        self._named = {sensor: topic for sensor, topic in named.items() if topic}
        self._wanted = [sensor for sensor in sensors if named.get(sensor, True)]
        self._rig, self._timing, self._scales, self._placed = rig, timing, scales, placed
        self.topics: dict[str, str] = {}
        """By sensor, of those that were found."""
        self.heard_s: dict[str, float] = {}
        self.counts: Counter[str] = Counter()
        self._sensors: dict[str, str] = {}
        self._context: dict[str, list[Callable[[Message], None]]] = {}
        self._described: set[str] = set()
        self._audio_info: Any = None
        self._frame_id = ""
        self._sync: Synchroniser | None = None
        self._lock = threading.Lock()

    def connect(
        self,
        topics: Mapping[str, Topic],
        remedy: str,
        complete: bool,
        doubt: Callable[[InputError], None] | None = None,
    ) -> set[str]:
        """The topics to read. Call it again as more appear, unless these are `complete`.

        With `doubt`, a sensor whose topic cannot be chosen is reported to it, and the others go on.
        """
        known = {name.lstrip("/") for name in topics}
        awaited = {s for s, name in self._named.items() if not complete and name.lstrip("/") not in known}
        free = {name: topic for name, topic in topics.items() if name not in self._sensors}
        missing = [sensor for sensor in self._wanted if sensor not in {*self.topics, *awaited}]
        found: dict[str, str] = {}
        for sensor in missing:
            try:
                found |= choose_topics(free, [sensor], self._named, remedy)
            except InputError as error:
                if not doubt:
                    raise
                doubt(error)
        with self._lock:
            if found.keys() - {AUDIO, ODOMETRY}:
                images = [s for s in self._wanted if s in {*self.topics, *found} - {AUDIO, ODOMETRY}]
                self._sync = Synchroniser(images, self._timing.tolerance_s, self._timing.patience_s, True)
            self.topics = {**self.topics, **found}
            for sensor, name in self.topics.items():
                if sensor == ODOMETRY:
                    self._context[name] = [self._rig.hear_odometry]
                    continue
                self._sensors[name] = sensor
                if sensor not in self._described and name in topics and (info := info_topic(topics, name)):
                    self._described.add(sensor)
                    hear = (
                        self._hear_audio if sensor == AUDIO else partial(self._rig.hear_camera, sensor, name)
                    )
                    self._context.setdefault(info, []).append(hear)
            for name in transform_topics(topics, self.topics.get(self._rig.main, "")) if self._placed else ():
                self._context[name] = [self._rig.hear_transforms]
            return {*self._sensors, *self._context}

    def read_scales(self, depth_unit: Callable[[str], float | None]) -> None:
        """Take the units that the source states for its topics, unless the user has."""
        units = {s: depth_unit(name) for s, name in self.topics.items() if s not in self._scales}
        self._scales = {**self._scales, **{sensor: unit for sensor, unit in units.items() if unit}}

    def push(self, message: Message, now_s: float = 0, age_s: float = 0) -> Sequence[Frame | Chunk]:
        """What this message completes."""
        with self._lock:
            for hear in self._context.get(message.topic, ()):
                hear(message)
            if (sensor := self._sensors.get(message.topic)) is None:
                return []
            heard = Heard(message.topic, message.stamp_ns, message.frame_id, message.body, now_s - age_s)
            self.heard_s[sensor] = now_s
            self.counts[sensor] += 1
            if sensor == AUDIO:
                return [Chunk(heard, self._audio_info)]
            if sensor == self._rig.main:
                self._frame_id = message.frame_id
            return self._frames(self._sync.push(sensor, heard) if self._sync else [])

    def flush(self, now_s: float | None = None) -> list[Frame]:
        """The frames that still wait for an image: at the end, or if every camera is silent by `now_s`."""
        with self._lock:
            latest = max((when for sensor, when in self.heard_s.items() if sensor != AUDIO), default=0)
            silent = now_s is None or now_s - latest > self._timing.patience_s
            return self._frames(self._sync.flush()) if self._sync and silent else []

    def ahead(self, messages: Iterable[Message]) -> Iterator[Message]:
        """A recording's sensor messages, held back until the poses and calibration just after them are in."""
        held: deque[Message] = deque()
        try:
            for message in messages:
                if message.topic not in self._sensors:
                    self.push(message)
                    continue
                while held and (len(held) > _MOST_AHEAD or message.stamp_ns - held[0].stamp_ns > _AHEAD_NS):
                    yield held.popleft()
                held.append(message)
        except InputError:  # what came before the damage is still good
            yield from held
            raise
        yield from held

    def is_sensor(self, topic: str) -> bool:
        return topic in self._sensors

    def leads(self, message: Message) -> bool:
        return self._sensors[message.topic] == next(s for s in self._wanted if s in self.topics)

    def lacking(self, needed: Collection[str]) -> list[str]:
        return [sensor for sensor in self._wanted if sensor in needed and sensor not in self.topics]

    def require(self, any_of: Sequence[str], source: object, remedy: str) -> None:
        if self.topics.keys().isdisjoint(any_of):
            raise InputError(
                f"{source} has no topic that looks like {' or '.join(any_of)}. `fieldsense extract BAG` "
                f"lists a bag's topics. Name one, as in {remedy.format(sensor=any_of[0], topic='/NAME')}"
            )

    @property
    def mounting_assumed(self) -> bool:
        return self._rig.assumed and not self._rig.tf_answered

    @property
    def late(self) -> int:
        """Frames that were dropped for coming out of order."""
        return self._sync.late if self._sync else 0

    def _hear_audio(self, info: Message) -> None:
        self._audio_info = info.body

    def _frames(self, sets: Iterable[Matched]) -> list[Frame]:
        """Results lie on the main camera's grid, and so have its frame even while it is silent."""
        return [
            Frame(
                cast(dict[str, Heard], images),
                self._frame_id or next(iter(images.values())).frame_id or self._rig.frames.camera,
                self._rig,
                self._scales,
            )
            for images in sets
        ]
