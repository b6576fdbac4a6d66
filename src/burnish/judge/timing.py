"""Times Programs in alternation, with the machine to themselves."""

import random
from collections.abc import Sequence

from burnish.judge.entrant import Entrant
from burnish.judge.exam import Exam

_BURST_S = 0.006
_MOST_CALLS = 5


def race(exam: Exam, entrants: Sequence[Entrant], rounds: int) -> dict[Entrant, list[float]]:
    """One time in ms a round, for each entrant that stays correct to the end."""
    times: dict[Entrant, list[float]] = {entrant: [] for entrant in entrants}
    most = min(_MOST_CALLS, exam.paper.mailbox["slots"] - 1)
    with exam.mailbox:
        with exam.crew.exclusive():
            exam.examiner.wake()
            # One round more, to refill the allocators' caches and let paused work drain off the device.
            for _ in range(rounds + 1):
                for entrant in random.sample(entrants, len(entrants)):
                    count = max(1, min(most, int(_BURST_S / max(entrant.call_s, 1e-6))))
                    if (time_ms := entrant.timed_burst(count)) is not None:
                        times[entrant].append(time_ms)
                        entrant.call_s = time_ms / 1e3
        for entrant in entrants:
            entrant.rest()
    return {entrant: found[1:] for entrant, found in times.items() if entrant.failure is None}
