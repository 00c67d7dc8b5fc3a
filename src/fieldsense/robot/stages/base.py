"""What every stage does around its model: counting, and carrying on after a reading that it cannot use."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.plans import Plan
from fieldsense.geometry.poses import Pose
from fieldsense.reports.pictures import Colors
from fieldsense.robot.heartbeat import Heartbeat
from fieldsense.robot.messages import Level, Status
from fieldsense.robot.outlet import Outlet
from fieldsense.robot.readings import Frame

log = logging.getLogger(__name__)

_MOST_FAILURES = 20


@dataclass
class Scene:
    """The latest answers of all stages, for a view. Each stage sets its own."""

    frame: Frame | None = None
    stamp_ns: int = 0
    labels: NDArray[Any] | None = None
    classes: tuple[str, ...] = ()
    colors: Colors = ()
    plan: Plan | None = None
    camera: Camera | None = None
    """The one that the plan was made for, with its mounting."""
    moving: NDArray[Any] | None = None
    terrain: str | None = None
    located: str | None = None
    map_from_body: Pose | None = None


View = Callable[[Scene], None]


@dataclass(frozen=True)
class Wiring:
    send: Outlet
    heartbeat: Heartbeat
    scene: Scene


class NotYetError(InputError):
    """Something that may still come is missing. It is a failure only if the run ends without it."""


class Stage:
    """It works from any of the sensors that it `needs`, and better with the `helpers`."""

    task: ClassVar[str]
    needs: tuple[str, ...]
    helpers: tuple[str, ...] = ()
    outputs: tuple[str, ...]
    placed = False
    """Whether it asks where the camera is."""

    def __init__(self) -> None:
        self.done = self.failed = self.waited = 0
        self.awaited: str | None = None
        self.aids: tuple[Status, ...] = ()
        """The state of its helpers."""
        self.failures: Counter[str] = Counter()
        self.status = Status(self.task, Level.WARN, "waiting")

    def __call__(self, reading: Any, wiring: Wiring) -> None:
        try:
            status = self._work(reading, wiring)
        except NotYetError as error:
            if not self.waited:
                log.warning("%s is waiting: %s", self.task, error)
            self.waited += 1
            self.awaited, self.status = str(error), Status(self.task, Level.WARN, str(error))
            self._wait(reading, wiring)
        except InputError as error:
            self.failed += 1
            self.status = Status(self.task, Level.ERROR, str(error))
            self._note(str(error))
            self._fail(reading, wiring)
        else:
            self.done += status is not None
            self.status, self.awaited = status or self.status, None if status else self.awaited
        if isinstance(reading, Frame):
            for sensor in (*self.needs, *self.helpers):
                if failure := reading.damaged.get(sensor):
                    self._note(failure)

    def _work(self, reading: Any, wiring: Wiring) -> Status | None:
        """None if the reading holds nothing for it."""
        raise NotImplementedError

    def _fail(self, reading: Any, wiring: Wiring) -> None:
        """Withdraw the last answer, where silence is not enough."""

    def _wait(self, reading: Any, wiring: Wiring) -> None:
        """Say why there is no answer, where its status is not enough."""

    def _note(self, failure: str) -> None:
        if failure in self.failures or len(self.failures) < _MOST_FAILURES:
            if failure not in self.failures:
                log.warning("%s: %s", self.task, failure)
            self.failures[failure] += 1

    def _health(self, faults: Mapping[str, str], text: str = "ok", **values: object) -> Status:
        if not faults:
            return Status(self.task, Level.OK, text, values)
        return Status(self.task, Level.WARN, ", ".join(f"{s} is {why}" for s, why in faults.items()), values)
