"""Running the stages over a source: every frame in turn, or always the newest."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from fieldsense.errors import InputError
from fieldsense.reports.progress import tracked
from fieldsense.robot.clocks import Clock, ReplayClock
from fieldsense.robot.config import RobotConfig
from fieldsense.robot.heartbeat import Heartbeat
from fieldsense.robot.intake import AUDIO, ODOMETRY, Intake
from fieldsense.robot.lanes import Lane
from fieldsense.robot.messages import Level, Status
from fieldsense.robot.outlet import Outlet
from fieldsense.robot.readings import Chunk, Frame
from fieldsense.robot.sources import Feed, Hear, Source
from fieldsense.robot.stages.base import Scene, Stage, View, Wiring
from fieldsense.streams.messages import Message

_SOUND_BACKLOG, _HOPELESS = 200, 10
_POLL_S, _FEED_PATIENCE_S, _MODEL_PATIENCE_S = 0.05, 1.0, 5.0


@dataclass
class Run:
    """What `run` did. `done` and `dropped` count frames, or chunks of sound, by task."""

    done: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    """A sentence for each kind of reading that could not be used."""
    seconds: float = 0


class Pipeline:
    """Live, each stage has a thread and a lane of its own, so that a slow model holds up no other."""

    def __init__(
        self,
        config: RobotConfig,
        intake: Intake,
        stages: Sequence[Stage],
        clock: Clock,
        send: Outlet,
        views: Sequence[View],
        stop: threading.Event,
    ) -> None:
        self._config, self._intake, self._clock, self._views, self._stop = config, intake, clock, views, stop
        self._lanes = {stage: Lane[Any](_SOUND_BACKLOG if AUDIO in stage.needs else 1) for stage in stages}
        self._scenes = Lane[Scene]()
        self._shown = next((stage for stage in stages if AUDIO not in stage.needs), stages[0])
        self._heartbeat = Heartbeat(config, clock, send, self._statuses)
        self._wiring = Wiring(send, self._heartbeat, Scene())
        self._latency_s: dict[Stage, float] = {}
        self._errors: list[BaseException] = []
        self._hung: list[str] = []

    def run(self, source: Source) -> Run:
        """Until the source ends or the stop is set. A last stop is sent, whatever ended it."""
        started, broken = time.perf_counter(), []
        try:
            if source.recording is None or not isinstance(clock := self._clock, ReplayClock):
                self._follow(source.feeds)
            elif self._config.realtime:
                messages = self._wound(source.recording, clock)
                self._follow([partial(self._pace, messages, clock)])
            else:
                self._replay(tracked(source.recording, source.count, "Messages"), clock)
        except InputError as error:
            if not any(stage.done for stage in self._lanes):
                raise
            broken.append(str(error))
        finally:
            self._heartbeat.close()
        failures = dict.fromkeys(w for stage in self._lanes for w in (*stage.failures, stage.awaited) if w)
        if failures and not any(stage.done for stage in self._lanes):
            raise InputError(next(iter(failures)))
        return Run(
            {stage.task: stage.done for stage in self._lanes},
            {stage.task: self._dropped(stage) for stage in self._lanes},
            [*dict.fromkeys([*failures, *broken, *self._hung])],
            time.perf_counter() - started,
        )

    def _replay(self, messages: Iterable[Message], clock: ReplayClock) -> None:
        """The recording's stamps are the only clock, so the result does not depend on the machine."""
        try:
            for message in messages:
                due_s = clock.due_s(message, self._intake.leads(message))
                while (beat_s := self._heartbeat.due_s) < due_s:
                    clock.now_s = beat_s
                    self._do(self._intake.flush(beat_s))
                    self._heartbeat.beat()
                clock.now_s = due_s
                self._do(self._intake.push(message, due_s))
                if self._stop.is_set():
                    return
        finally:
            self._do(self._intake.flush())

    def _do(self, readings: Iterable[Frame | Chunk]) -> None:
        for reading in readings:
            for stage in (stages := self._takers(reading)):
                self._work(stage, reading)
                if stage.failed + stage.waited >= _HOPELESS and not stage.done:
                    raise InputError(stage.status.text)
            if self._views and self._shown in stages:
                self._show(self._scene(reading))

    def _follow(self, feeds: Sequence[Feed]) -> None:
        """This thread only keeps the beat."""
        workers = [self._start(partial(self._serve, stage)) for stage in self._lanes]
        viewer = self._start(self._serve_views)
        feeders = [self._start(partial(feed, self._hear)) for feed in feeds]
        try:
            self._beat_while(lambda: all(thread.is_alive() for thread in (*feeders, *workers, viewer)))
            self._queue(self._intake.flush())
            for lane in self._lanes.values():
                lane.close()
            self._beat_while(lambda: any(thread.is_alive() for thread in workers))
        finally:
            self._stop.set()
            self._heartbeat.close()
            for lane in self._lanes.values():
                lane.close()
            deadline_s = time.monotonic() + _MODEL_PATIENCE_S
            for stage, thread in zip(self._lanes, workers, strict=True):
                thread.join(max(deadline_s - time.monotonic(), 0))
                if thread.is_alive():
                    self._hung.append(f"The {stage.task} model did not answer, and was given up on.")
            self._scenes.close()
            viewer.join()
            for thread in feeders:
                thread.join(_FEED_PATIENCE_S)  # a driver may hang in a read
        if self._errors:
            raise self._errors[0]

    def _beat_while(self, going: Callable[[], bool]) -> None:
        while going() and not (self._stop.is_set() or self._errors):
            now = self._clock.seconds()
            self._queue(self._intake.flush(now))
            if now >= self._heartbeat.due_s:
                self._heartbeat.beat()
            time.sleep(min(max(self._heartbeat.due_s - self._clock.seconds(), 0.001), _POLL_S))

    def _start(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _wound(self, messages: Iterator[Message], clock: ReplayClock) -> Iterator[Message]:
        """Sets the clock by the first, or the first beat would be stamped in 1970."""
        for first in islice(messages, 1):
            clock.due_s(first, leads=True)
            return chain([first], messages)
        return messages

    def _pace(self, messages: Iterable[Message], clock: ReplayClock, hear: Hear) -> None:
        for message in messages:
            if self._stop.wait(clock.due_s(message, self._intake.leads(message)) - clock.seconds()):
                return
            hear(message)

    def _hear(self, message: Message) -> None:
        age_s = self._clock.age_s(message) if self._intake.is_sensor(message.topic) else 0
        self._queue(self._intake.push(message, self._clock.seconds(), age_s))

    def _queue(self, readings: Iterable[Frame | Chunk]) -> None:
        for reading in readings:
            for stage in self._takers(reading):
                self._lanes[stage].put(reading)

    def _takers(self, reading: Frame | Chunk) -> list[Stage]:
        return [stage for stage in self._lanes if (AUDIO in stage.needs) == isinstance(reading, Chunk)]

    def _serve(self, stage: Stage) -> None:
        for reading in self._lanes[stage]:
            self._work(stage, reading)
            if self._views and stage is self._shown:
                self._scenes.put(self._scene(reading))

    def _serve_views(self) -> None:
        for scene in self._scenes:
            self._show(scene)

    def _work(self, stage: Stage, reading: Frame | Chunk) -> None:
        stage(reading, self._wiring)
        self._latency_s[stage] = self._clock.seconds() - reading.message.taken_s

    def _scene(self, reading: Frame | Chunk) -> Scene:
        frame = reading if isinstance(reading, Frame) else None
        return replace(self._wiring.scene, frame=frame, stamp_ns=reading.message.stamp_ns)

    def _show(self, scene: Scene) -> None:
        for view in self._views:
            view(scene)

    def _dropped(self, stage: Stage) -> int:
        return self._lanes[stage].dropped + (0 if AUDIO in stage.needs else self._intake.late)

    def _statuses(self) -> Iterator[Status]:
        intake, now = self._intake, self._clock.seconds()
        for stage in self._lanes:
            counts = {"done": stage.done, "dropped": self._dropped(stage), "failed": stage.failed}
            latency = {"latency_ms": f"{1000 * self._latency_s.get(stage, 0):.1f}"}
            status = stage.status
            yield replace(status, values={**status.values, **counts, **latency})
            yield from stage.aids
        if intake.mounting_assumed:
            yield Status("mounting", Level.WARN, "as in training")
        for sensor in intake.lacking({sensor for stage in self._lanes for sensor in stage.needs}):
            yield Status(sensor, Level.WARN, "no topic")
        for sensor, topic in intake.topics.items():
            if sensor != ODOMETRY:
                values = {"topic": topic, "received": intake.counts[sensor]}
                if sensor not in intake.heard_s:
                    yield Status(sensor, Level.WARN, "waiting", values)
                elif now - intake.heard_s[sensor] > self._config.timing.stall_s:
                    yield Status(sensor, Level.STALE, "stalled", values)
                else:
                    yield Status(sensor, Level.OK, "ok", values)
