"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_LOG_EVERY_S = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress() -> Iterator[Callable[[str, float | None], None]]:
    """Gives a function that takes a line of text and the share that is done, if known."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = BarColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("", total=1)
            yield lambda text, done: bar.update(task, description=text, completed=done)
        return
    logged = time.monotonic()

    def show(text: str, _: float | None) -> None:
        nonlocal logged
        if time.monotonic() - logged > _LOG_EVERY_S:
            logged = time.monotonic()
            log.info(text)

    yield show


def tracked(items: Iterable[Item], total: int | None, title: str) -> Iterator[Item]:
    with progress() as show:
        for count, item in enumerate(items, 1):
            show(f"{title}: {count} of {total or '?'}", count / total if total else None)
            yield item
