"""Sending each output to the places that want it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from fieldsense.robot.clocks import Clock
from fieldsense.robot.config import Outputs
from fieldsense.robot.messages import TYPES, Msg


class Sink(Protocol):
    """A bag or a ROS. Any thread may call it."""

    def advertise(self, topic: str, type: str) -> None: ...

    def wants(self, topic: str) -> bool: ...

    def send(self, topic: str, message: Msg, time_ns: int) -> None: ...


def output_topics(names: Iterable[str], outputs: Outputs) -> dict[str, str]:
    """Output -> topic. ROS's tools look for diagnostics in one place."""
    return {
        name: "/diagnostics" if name == "diagnostics" else f"{outputs.namespace}/{name}"
        for name in names
        if name not in outputs.omit
    }


class Outlet:
    def __init__(self, topics: Mapping[str, str], sinks: Iterable[Sink], clock: Clock) -> None:
        self._topics, self._sinks, self._clock = topics, list(sinks), clock
        for sink in self._sinks:
            for name, topic in topics.items():
                sink.advertise(topic, TYPES[name])

    def __call__(self, name: str, make: Callable[[], Msg]) -> None:
        """A message that nobody wants is never made: a confidence image costs as much as the network."""
        topic = self._topics.get(name)
        if topic and (sinks := [sink for sink in self._sinks if sink.wants(topic)]):
            message = make()
            for sink in sinks:
                sink.send(topic, message, self._clock.stamp_ns())
