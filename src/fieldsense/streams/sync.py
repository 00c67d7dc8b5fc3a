"""Pairing the messages of several sensors by their stamps, as they come."""

from bisect import insort
from collections import deque
from collections.abc import Sequence

from fieldsense.streams.messages import Message
from fieldsense.streams.stamps import GAP

Matched = dict[str, Message]
"""By sensor, the leading one first. A sensor with no message within the tolerance is absent."""
_MOST = 128
"""Messages held for each sensor, whatever their stamps."""


class _Track:
    """One sensor's recent messages."""

    def __init__(self) -> None:
        self.held: deque[Message] = deque(maxlen=_MOST)
        self.latest: int | None = None
        self.steps: deque[int] = deque(maxlen=9)
        self.elapsed = 0
        """A clock that never goes back, and on which a pause of the whole source is short."""
        self.heard: dict[str, int] = {}
        """Every sensor's `elapsed` at this one's last message."""


class Synchroniser:
    """Each message of the first of `sensors` gets the nearest of each other sensor's.

    A set is given as soon as no nearer message can be expected. It waits `patience_s` at most, and not at all
    for a sensor that has been silent so long. Time is told by the stamps, so a replay gives the same sets.
    With `stand_in`, the next sensor leads while those before it are silent.
    """

    def __init__(
        self,
        sensors: Sequence[str],
        tolerance_s: float = 0.05,
        patience_s: float = 0.5,
        stand_in: bool = False,
    ) -> None:
        self._tracks = {sensor: _Track() for sensor in sensors}
        self._leaders = list(sensors if stand_in else sensors[:1])
        self._tolerance = round(tolerance_s * 1e9)
        self._patience = max(round(patience_s * 1e9), self._tolerance)
        self._leader = sensors[0]
        self._waiting: list[tuple[Message, int]] = []
        self._given: int | None = None
        self.late = 0
        """Leading messages that were dropped, since a set of the same or a later time had been given."""

    def push(self, sensor: str, message: Message) -> list[Matched]:
        """The sets that this message completes, in order of time."""
        track, now, sets = self._tracks[sensor], message.stamp_ns, []
        if track.latest is not None and now < track.latest - self._patience:
            sets = self._rewind(track, now)
        self._hold(track, message)
        leader = next((name for name in self._leaders if not self.stalled(name)), self._leaders[0])
        if leader != self._leader:
            sets += self.flush()
            self._leader, latest = leader, self._tracks[leader].latest
            if self._given is not None and latest is not None and self._given > latest + self._patience:
                self._given = None  # the last leader's clock is ahead
        if sensor == leader:
            insort(self._waiting, (message, track.elapsed), key=lambda entry: entry[0].stamp_ns)
        while self._waiting and (len(self._waiting) > _MOST or self._ready(*self._waiting[0])):
            sets += self._give(self._waiting.pop(0)[0])
        return sets

    def flush(self) -> list[Matched]:
        """The sets that still wait: for the end of a bag, or when a live source falls silent."""
        waiting, self._waiting = self._waiting, []
        return [matched for message, _ in waiting for matched in self._give(message)]

    def stalled(self, sensor: str) -> bool:
        """Whether it has been silent while another went on."""
        track = self._tracks[sensor]
        longest = self._patience + min(track.steps, default=0)
        return any(other.elapsed - track.heard.get(name, 0) > longest for name, other in self._tracks.items())

    def _hold(self, track: _Track, message: Message) -> None:
        now = message.stamp_ns
        if track.latest is not None and now > track.latest:
            track.steps.append(now - track.latest)
            track.elapsed += min(now - track.latest, self._patience // GAP + 1)
        track.latest = now if track.latest is None else max(now, track.latest)
        track.heard = {name: other.elapsed for name, other in self._tracks.items()}
        if track is not self._tracks[self._leaders[0]] or len(self._leaders) > 1:
            track.held.append(message)
            while len(track.held) > GAP and track.held[0].stamp_ns < now - self._patience - self._tolerance:
                track.held.popleft()

    def _rewind(self, track: _Track, now: int) -> list[Matched]:
        """Time went back, as in a looped bag. Each sensor does so in its own time."""
        sets = self.flush() if self._waiting and self._waiting[-1][0].stamp_ns > now + self._patience else []
        if self._given is not None and self._given > now and track is self._tracks[self._leader]:
            self._given = None
        track.held.clear()
        track.latest = None
        return sets

    def _ready(self, message: Message, since: int) -> bool:
        if self._tracks[self._leader].elapsed - since > self._patience:
            return True
        others = (name for name in self._tracks if name != self._leader)
        return all(
            self._settled(self._tracks[name], message.stamp_ns) or self.stalled(name) for name in others
        )

    def _settled(self, track: _Track, time: int) -> bool:
        """Whether its next message will be no nearer than those it has sent."""
        if track.latest is None or (track.held and track.held[0].stamp_ns > time + self._patience):
            return False
        return track.latest + min(track.steps, default=0) // 2 >= time

    def _give(self, message: Message) -> list[Matched]:
        time = message.stamp_ns
        if self._given is not None and time <= self._given:
            self.late += 1
            return []
        self._given, matched = time, {self._leader: message}
        for name, track in self._tracks.items():
            nearest = min(track.held, key=lambda other: abs(other.stamp_ns - time), default=None)
            if nearest and abs(nearest.stamp_ns - time) <= self._tolerance:
                matched.setdefault(name, nearest)
        return [matched]
