"""Paths at a steady rate, with a stop whenever there is no fresh one, and the diagnostics that say why."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from fieldsense.geometry.plans import Plan
from fieldsense.robot import messages
from fieldsense.robot.clocks import Clock
from fieldsense.robot.config import RobotConfig
from fieldsense.robot.messages import Level, Status, header
from fieldsense.robot.outlet import Outlet
from fieldsense.robot.readings import Heard

STARTING, STALE, SHUT_DOWN = "no perception yet", "stale perception", "shut down"
_DIAGNOSTICS_S = 1.0


class Heartbeat:
    """A new plan goes out at once. Call `beat` at `due_s`, from a thread that no model can hold up."""

    def __init__(
        self, config: RobotConfig, clock: Clock, send: Outlet, statuses: Callable[[], Iterable[Status]]
    ) -> None:
        self._config, self._clock, self._send, self._statuses = config, clock, send, statuses
        self.plan, self.due_s = Plan.stopped(STARTING), clock.seconds()
        self._stamp_ns: int | None = None
        self._expiry_s = self._diagnosed_s = math.inf
        self._lapse = STALE
        self._said: object = None
        self._lock = threading.RLock()

    def offer(self, plan: Plan, seen: Heard) -> None:
        assert self._config.trail
        with self._lock:
            if self.plan.stop != SHUT_DOWN:
                self.plan, self._stamp_ns, self._lapse = plan, seen.stamp_ns, STALE
                self._expiry_s = seen.taken_s + self._config.trail.max_age_s
                self.beat()

    def withhold(self, reason: str) -> None:
        """A frame gave no plan. The last one runs out as usual, into a stop with this reason."""
        with self._lock:
            self._lapse = reason
            if self._stamp_ns is None and self.plan.stop not in (SHUT_DOWN, reason):
                self._stop(reason)
                self.beat()

    def beat(self) -> None:
        with self._lock:
            now, config = self._clock.seconds(), self._config
            if now >= self._expiry_s:
                self._stop(self._lapse)
            self.due_s = min(now + 1 / config.timing.rate_hz, self._expiry_s)
            # A repeated path keeps its frame's stamp, since the robot has moved on from that base frame.
            head = header(self._stamp_ns or self._clock.stamp_ns(), config.frames.base)
            self._send("path", lambda: messages.path(head, self.plan.waypoints))
            self._diagnose(now)

    def close(self) -> None:
        """Sends the last stop. No plan is taken after it."""
        with self._lock:
            self._stop(SHUT_DOWN)
            self._said = None
            self.beat()

    def _stop(self, reason: str) -> None:
        self.plan, self._stamp_ns, self._expiry_s = Plan.stopped(reason), None, math.inf

    def _diagnose(self, now: float) -> None:
        """Once a second, and whenever anything changes."""
        statuses, stop = [*self._statuses()], self.plan.stop
        if self._config.trail:
            level = Level.OK if stop is None else Level.STALE if stop == STALE else Level.ERROR
            values = {"waypoints": len(self.plan.waypoints)}
            statuses.insert(0, Status("trail", level, f"stop: {stop}" if stop else "following", values))
        said = [(one.name, one.level, one.text) for one in statuses]
        if said != self._said or now >= self._diagnosed_s + _DIAGNOSTICS_S:
            self._said, self._diagnosed_s = said, now
            node, head = self._config.outputs.namespace[1:], header(self._clock.stamp_ns(), "")
            named = [replace(one, name=f"{node}: {one.name}") for one in statuses]
            self._send("diagnostics", lambda: messages.diagnostics(head, named, node))
