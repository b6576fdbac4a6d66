"""Times Programs in alternation, with the machine to themselves."""

import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from burnish.judge.entrant import Entrant
from burnish.judge.exam import Exam

_BURST_S = 0.006
_MOST_CALLS = 5

Times = dict[Entrant, list[float]]
"""One time in ms a round, for each entrant that stayed correct to the end."""


class Track:
    """Programs that come while a race is on run together in the next, and so share the baseline's turns."""

    def __init__(self, exam: Exam, gather: Callable[[], object] = lambda: None) -> None:
        """`gather` waits a moment for Programs that are about to come."""
        self._exam, self._gather = exam, gather
        self._waiting: list[tuple[Sequence[Entrant], int, Future[Times]]] = []
        self._listing = threading.Lock()
        self._racing = threading.Lock()

    def race(self, entrants: Sequence[Entrant], rounds: int) -> Times:
        result: Future[Times] = Future()
        with self._listing:
            self._waiting.append((entrants, rounds, result))
        with self._racing:
            if not result.done():
                self._gather()
                self._start(rounds)
        return {entrant: found for entrant, found in result.result().items() if entrant in entrants}

    def _start(self, rounds: int) -> None:
        with self._listing:
            taken = [entry for entry in self._waiting if entry[1] == rounds]
            self._waiting = [entry for entry in self._waiting if entry[1] != rounds]
        try:
            times = race(self._exam, list(dict.fromkeys(e for some, _, _ in taken for e in some)), rounds)
        except BaseException as error:
            for _, _, result in taken:
                result.set_exception(error)
            raise
        for _, _, result in taken:
            result.set_result(times)


def race(exam: Exam, entrants: Sequence[Entrant], rounds: int) -> Times:
    times: Times = {entrant: [] for entrant in entrants}
    most = min(_MOST_CALLS, exam.paper.slots - 1)
    with exam.mailroom.closed():
        with exam.crew.exclusive():
            exam.examiner.wake()
            # One round more, to refill the allocators' caches and let paused work drain off the device.
            for turn in range(rounds + 1):
                for entrant in random.sample(entrants, len(entrants)):
                    count = max(1, min(most, int(_BURST_S / max(entrant.call_s, 1e-6))))
                    if (time_ms := entrant.timed_burst(count, core=turn)) is not None:
                        times[entrant].append(time_ms)
        for entrant in entrants:
            entrant.rest()
    return {entrant: found[1:] for entrant, found in times.items() if entrant.failure is None}
