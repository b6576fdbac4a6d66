"""Which of a Run's Programs lead, by all the Verdicts so far."""

from collections import Counter
from collections.abc import Callable

from burnish.core.program import Program
from burnish.core.verdict import Judged


class Standings:
    def __init__(self, judged: list[Judged], is_shipped: Callable[[Program], bool]) -> None:
        self._judged, self._is_shipped = judged, is_shipped

    def add(self, fresh: list[Judged]) -> None:
        self._judged += fresh

    def refuted(self) -> set[str | None]:
        """By id. One failure outweighs any number of correct Verdicts on the same Program."""
        failed = [item.program for item in self._judged if not item.verdict.correct]
        return {p.id for p in failed} | {p.parent for p in failed if self._is_shipped(p)}

    def winners(self) -> list[Judged]:
        """Fastest first."""
        refuted = self.refuted()
        winners = [item for item in self._judged if item.beats(None) or item.is_inconclusive]
        return sorted((w for w in winners if w.program.id not in refuted), key=lambda item: -item.speed)

    def lacks_guards(self, program: Program) -> bool:
        return program.origin in ("agent", "user") and not program.steps and not self._is_shipped(program)

    def best_to_ship(self) -> Judged | None:
        ours = (w for w in self.winners() if w.program.origin != "reference")
        return next((w for w in ours if w.beats(None) and not self.lacks_guards(w.program)), None)


def tally(judged: list[Judged]) -> str:
    written = (item for item in judged if item.program.origin == "agent" and not item.program.steps)
    counts = ", ".join(
        f"{n} {status}" for status, n in Counter(x.verdict.status for x in written).most_common()
    )
    return f"The agents' Programs: {counts}." if counts else "No reply held a Program."
