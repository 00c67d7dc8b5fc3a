"""A queue that forgets its oldest items, so that slow work stays current."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Lane(Generic[Item]):
    """One thread iterates over it, until it is closed."""

    def __init__(self, backlog: int = 1) -> None:
        self.dropped = 0
        self._items: deque[Item] = deque(maxlen=backlog)
        self._changed, self._open = threading.Condition(), True

    def put(self, item: Item) -> None:
        with self._changed:
            if self._open:
                self.dropped += len(self._items) == self._items.maxlen
                self._items.append(item)
                self._changed.notify()

    def close(self) -> None:
        """What it holds is still given."""
        with self._changed:
            self._open = False
            self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or not self._open)
                if not self._items:
                    return
                item = self._items.popleft()
            yield item
