"""What time it is: on the robot, or in a recording."""

import logging
import time
from collections.abc import Callable

from fieldsense.streams.messages import Message

log = logging.getLogger(__name__)

_FOREIGN_S, _REWIND_NS = 10, 10**9
_JUMP_S, _JUMP_TAKES_S = 60, 2


class Clock:
    """`seconds` never go back, and ages are told by them. `stamp_ns` is the time as the source stamps it."""

    def __init__(self, stamp_ns: Callable[[], int] = time.time_ns) -> None:
        self.stamp_ns = stamp_ns
        self._shared: set[str] = set()
        self._foreign: dict[str, tuple[float, int]] = {}
        """By topic, its least age and its last stamp."""

    def seconds(self) -> float:
        return time.monotonic()

    def age_s(self, message: Message) -> float:
        """How old one is that has just come. By another clock, how much older than its topic's freshest."""
        topic, age = message.topic, (self.stamp_ns() - message.stamp_ns) / 1e9
        if abs(age) < _FOREIGN_S:
            self._shared.add(topic)
        if topic in self._shared:
            return max(age, 0)
        if topic not in self._foreign:
            log.warning("%s is stamped %.0f s off this clock. Ages count from its freshest.", topic, age)
        least, last_ns = self._foreign.get(topic, (age, message.stamp_ns))
        least = age if message.stamp_ns < last_ns - _REWIND_NS else min(least, age)  # that clock was reset
        self._foreign[topic] = least, message.stamp_ns
        return age - least


class ReplayClock(Clock):
    """It stands at `now_s`, or with `realtime` it runs from the first message on."""

    def __init__(self, realtime: bool) -> None:
        super().__init__(self._stamp_now)
        self.now_s, self._realtime = 0.0, realtime
        self._started: float | None = None
        self._stamp_ns, self._stamp_s = 0, 0.0

    def seconds(self) -> float:
        return time.monotonic() - self._started if self._realtime and self._started else self.now_s

    def age_s(self, message: Message) -> float:
        return 0

    def due_s(self, message: Message, leads: bool) -> float:
        """When the next message comes. Only one that `leads` can make time jump, which counts as a pause."""
        step = (message.stamp_ns - self._stamp_ns) / 1e9
        if self._started is None:
            self._stamp_ns, self._started = message.stamp_ns, time.monotonic()
        elif 0 < step <= _JUMP_S or (leads and abs(step) > _JUMP_S):
            self._stamp_ns = message.stamp_ns
            self._stamp_s += step if abs(step) <= _JUMP_S else _JUMP_TAKES_S
        return self._stamp_s

    def _stamp_now(self) -> int:
        return max(self._stamp_ns + round((self.seconds() - self._stamp_s) * 1e9), 0)
