"""Opening robot.yaml's source, and connecting it to the intake."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.robot import devices
from fieldsense.robot.config import ROS, RobotConfig
from fieldsense.robot.intake import ODOMETRY, Intake
from fieldsense.robot.messages import TYPES
from fieldsense.robot.node import Node
from fieldsense.streams.bag import Bag, is_bag
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.video import USUAL_RATE, Video, is_video

log = logging.getLogger(__name__)

Hear = Callable[[Message], None]
Feed = Callable[[Hear], None]
"""It runs in a thread of its own, until the stop. The whole run ends when one returns."""

REMEDY = "`topics: {{{sensor}: {topic}}}` in robot.yaml"
_DISCOVERY_S = 0.25


@dataclass(frozen=True)
class Source:
    """Either a `recording`, or live `feeds`."""

    recording: Iterator[Message] | None = None
    feeds: Sequence[Feed] = ()
    rate: float = USUAL_RATE
    """Frames a second, roughly."""
    count: int | None = None
    """Of the recording's messages."""


def open_source(
    config: RobotConfig, intake: Intake, main: str, node: Node | None, stop: threading.Event, stack: ExitStack
) -> Source:
    path, feeds, topics = Path(config.source), list[Feed](), dict[str, Topic]()
    if config.microphone is not False:
        topics |= devices.MICROPHONE
        device = None if config.microphone is True else config.microphone
        feeds.append(_feeding(devices.microphone_messages(device, stop), stop))
    if config.source in ROS and node:
        intake.connect(topics, REMEDY, complete=False)
        return Source(feeds=[*feeds, _Subscriber(node, intake, config.outputs.namespace, stop)])
    if config.device:
        intake.connect(topics | devices.camera_topics(main), REMEDY, complete=True)
        frames = devices.camera_messages(devices.open_camera(config.device), config.device, main, stop)
        return Source(feeds=[*feeds, _feeding(frames, stop)])
    if is_video(path):
        intake.connect(devices.camera_topics(main), REMEDY, complete=True)
        video = Video(path)
        return Source(devices.video_messages(video, main), rate=video.rate or USUAL_RATE, count=video.count)
    if not (path.exists() and is_bag(path)):
        cause = "is neither a bag nor a video" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. As `source`, give a bag, a video, camera:0, ros1 or ros2.")
    bag = stack.enter_context(Bag(path))
    messages = read_bag(bag, intake, REMEDY, config.outputs.namespace)
    counts = {
        sensor: bag.topics[name].count or 0 for sensor, name in intake.topics.items() if sensor != ODOMETRY
    }
    rate = (counts[main] - 1) / bag.seconds if main in counts and bag.seconds else USUAL_RATE
    return Source(messages, rate=min(max(rate, 1), 120), count=sum(counts.values()))


def read_bag(bag: Bag, intake: Intake, remedy: str, ours: str = "/fieldsense") -> Iterator[Message]:
    """Its sensors' messages. The rest go straight to the intake."""
    try:
        names = intake.connect(_foreign(bag.topics.values(), ours), remedy, complete=True)
    except InputError as error:
        raise InputError(f"{bag.path}: {error}") from error
    intake.read_scales(bag.depth_unit)
    return intake.ahead(bag.messages(names))


def _foreign(topics: Iterable[Topic], ours: str) -> dict[str, Topic]:
    """Our own masks and poses must not be taken for a sensor's."""
    own = {f"{ours}/{name}" for name in TYPES}
    return {topic.name: topic for topic in topics if topic.name not in own}


def _feeding(messages: Iterable[Message], stop: threading.Event) -> Feed:
    def feed(hear: Hear) -> None:
        for message in messages:
            if stop.is_set():
                return
            hear(message)

    return feed


@dataclass(frozen=True)
class _Subscriber:
    """Keeps looking for topics, since drivers may start after us."""

    node: Node
    intake: Intake
    namespace: str
    stop: threading.Event

    def __call__(self, hear: Hear) -> None:
        subscribed, said = set[str](), set[str]()

        def doubt(error: InputError) -> None:
            if not self.intake.counts:
                raise error
            if str(error) not in said:  # a robot under way is not stopped for a newcomer
                said.add(str(error))
                log.warning("%s", error)

        while self.node.alive() and not self.stop.is_set():
            topics = _foreign(self.node.topics().values(), self.namespace)
            names = self.intake.connect(topics, REMEDY, complete=False, doubt=doubt)
            for name in sorted((names - subscribed) & topics.keys()):
                try:
                    self.node.subscribe(topics[name], hear)
                except InputError as error:
                    doubt(error)
                else:
                    log.info("Listening to %s.", name)
                    subscribed.add(name)
            self.stop.wait(_DISCOVERY_S)
