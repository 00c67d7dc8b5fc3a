"""What the two ROS adapters have in common."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from fieldsense.errors import InputError
from fieldsense.robot.outlet import Sink
from fieldsense.streams.messages import Message, Topic


class Node(Sink, Protocol):
    def alive(self) -> bool: ...

    def stamp_ns(self) -> int: ...

    def topics(self) -> dict[str, Topic]:
        """Those that have a publisher now."""

    def subscribe(self, topic: Topic, hear: Callable[[Message], None]) -> None: ...

    def close(self) -> None: ...


@cache
def message_class(type: str) -> Any:
    """Of PACKAGE/NAME or PACKAGE/msg/NAME."""
    package, *_, name = type.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise missing_library(package, error) from error


def missing_library(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} cannot be imported ({str(error).splitlines()[0]}). Install it, source ROS's setup.bash, "
        "and use a venv made by ROS's own Python with --system-site-packages."
    )
