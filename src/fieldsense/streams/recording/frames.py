"""A bag's sensors: their topics, cameras and units, and their frames paired by time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.ros_messages import camera_of, depth_scale_of, image_of
from fieldsense.geometry.camera import Camera
from fieldsense.streams.bag import Bag
from fieldsense.streams.messages import Message, seconds
from fieldsense.streams.sync import Matched, Synchroniser
from fieldsense.streams.topics import IMAGES, choose_topics, info_topic, is_rectified

_PATIENCE_S = 2.0
_MOST_TRIES = 100
"""Frames to try for one that decodes. A fault that lasts longer is the whole topic's."""
_REMEDY = "--topic {sensor}={topic}, or leave it out with --sensors."


class Recording:
    """`topics` maps each of `sensors` that the bag has to its topic. The first camera leads."""

    def __init__(self, bag: Bag, sensors: Sequence[str], named: Mapping[str, str]) -> None:
        self.bag, self.named = bag, named
        try:
            self.topics = choose_topics(bag.topics, sensors, named, _REMEDY)
        except InputError as error:
            raise InputError(f"{bag.path}: {error}") from error
        self.cameras = [name for name, topic in self.topics.items() if bag.topics[topic].kind in IMAGES]
        self.first = {sensor: self._first(self.topics[sensor]) for sensor in self.cameras}
        self.notes: list[str] = []
        """What the user should know of the result."""
        self.damage: str | None = None
        """Why the bag could not be read to its end."""
        self.dropped: Counter[str] = Counter()
        """How many of the leading camera's frames the last `frames` left out, by the reason."""

    @property
    def main(self) -> str:
        return self.cameras[0]

    def messages(self, topics: Iterable[str]) -> Iterator[Message]:
        """Those that come before any damage."""
        try:
            yield from self.bag.messages(topics)
        except InputError as error:
            self.damage = str(error)

    def frames(self, tolerance_s: float) -> Iterator[Matched]:
        """The sets that have every camera, in order of time. Nothing is decoded yet."""
        self.dropped, last, count = Counter(), -1, 0
        for matched in self._paired(tolerance_s):
            if missing := [sensor for sensor in self.cameras if sensor not in matched]:
                self.dropped[f"no {missing[0]} within {tolerance_s:g} s"] += 1
            elif matched[self.main].stamp_ns <= last:
                self.dropped["stamps that repeat or go back"] += 1
            else:
                last, count = matched[self.main].stamp_ns, count + 1
                yield matched
        if not count:
            raise InputError(self.damage or self._unpaired(tolerance_s))

    def pixels(self, message: Message) -> NDArray[Any]:
        with self.blaming(message):
            return image_of(message.body)

    def info(self, sensor: str) -> Message | None:
        """Its first camera_info or audio_info."""
        topic = info_topic(self.bag.topics, self.topics[sensor])
        return self.bag.first(topic) if topic else None

    def camera(self, sensor: str) -> Camera | None:
        if not (info := self.info(sensor)):
            return None
        try:
            with self.blaming(info):
                camera = camera_of(info.body, is_rectified(self.topics[sensor]))
        except InputError as error:
            self.notes.append(str(error))
            return None
        height, width = self._sample(sensor).shape[:2]
        if camera.size and not math.isclose(camera.size[0] / camera.size[1], width / height, rel_tol=0.01):
            self.notes.append(f"{self.bag.path}: {info.topic} is for frames of another shape. It is ignored.")
            return None
        return camera.resized((width, height))

    def depth_scale(self) -> float:
        pixels = self._sample("depth")
        with self.blaming(self.first["depth"]):
            scale = depth_scale_of(pixels)
        return self.bag.depth_unit(self.topics["depth"]) or scale

    @contextmanager
    def blaming(self, message: Message) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            where = f"{self.bag.path}, {message.topic} at {seconds(message.stamp_ns):f}"
            raise InputError(f"{where}: {error}") from error

    def _first(self, topic: str) -> Message:
        if message := self.bag.first(topic):
            return message
        raise InputError(f"{self.bag.path} lacks the messages of {topic} that it lists. Copy it again.")

    def _sample(self, sensor: str) -> NDArray[Any]:
        """Its first frame that is not damaged."""
        for message in islice(self.bag.messages([self.topics[sensor]]), _MOST_TRIES):
            with suppress(InputError):
                return self.pixels(message)
        return self.pixels(self.first[sensor])

    def _paired(self, tolerance_s: float) -> Iterator[Matched]:
        synchroniser = Synchroniser(self.cameras, tolerance_s, _PATIENCE_S)
        for message in self.messages(self.topics[sensor] for sensor in self.cameras):
            for sensor in self.cameras:
                if self.topics[sensor] == message.topic:
                    yield from synchroniser.push(sensor, message)
        yield from synchroniser.flush()
        self.dropped += Counter({"stamps that repeat or go back": synchroniser.late})

    def _unpaired(self, tolerance_s: float) -> str:
        apart = {name: abs(one.stamp_ns - self.first[self.main].stamp_ns) for name, one in self.first.items()}
        worst = max(apart, key=apart.__getitem__)
        return (
            f"{self.bag.path} has no {self.main} frame with every other sensor within {tolerance_s:g} s. The "
            f"first of {self.topics[worst]} is {apart[worst] / 1e9:.3f} s from the first of "
            f"{self.topics[self.main]}. Raise --tolerance, or leave {worst} out with --sensors."
        )
