"""The driver's side of a Problem's mailboxes: who uses which, and when."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

_QUICK_S = 0.005


class Mailroom:
    def __init__(self, count: int) -> None:
        self._locks = [threading.RLock() for _ in range(count)]
        self._slow = threading.Lock()
        self._given = itertools.count()

    def assign(self) -> int:
        """The mailbox for a new process. Two that get the same one take turns."""
        return next(self._given) % len(self._locks)

    def using(self, box: int) -> contextlib.AbstractContextManager[object]:
        """Held from staging inputs until their answers are checked."""
        return self._locks[box]

    @contextlib.contextmanager
    def calling(self, box: int, call_s: float) -> Iterator[None]:
        """Slow or unmeasured calls take turns, since side by side they would use up their deadlines."""
        with contextlib.nullcontext() if 0 < call_s < _QUICK_S else self._slow, self.using(box):
            yield

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        """Holds them all, so that no other thread calls a Program or the examiner."""
        with contextlib.ExitStack() as held:
            for lock in self._locks:
                held.enter_context(lock)
            yield
