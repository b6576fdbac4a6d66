"""A variant's speedup had each of its Runs stopped at a given spend."""

import functools
from collections.abc import Sequence
from typing import Literal

from burnish.studies.comparison.estimates import estimate, over, seed_geomeans
from burnish.studies.comparison.results import Entry, Point

Unit = Literal["queries", "cost_usd"]
_STEPS = 40


def marks(runs: Sequence[Entry], unit: Unit) -> list[float]:
    """Even steps from nothing to the most that a Run has spent. All variants are read at the same ones."""
    most = max((getattr(run, unit) or 0 for run in runs), default=0)
    # A Run's total and its curve add up the same costs in different ways, and may differ in the last digit.
    steps = (round(most * step / _STEPS, 0 if unit == "queries" else 9) for step in range(_STEPS + 1))
    return list(dict.fromkeys(steps)) if most else []


def curve(runs: Sequence[Entry], unit: Unit, at: Sequence[float]) -> tuple[Point, ...]:
    """Empty if a Run's spend is not known in this unit."""
    if any(run.queries and getattr(run, unit) is None for run in runs):
        return ()
    return tuple(
        Point(spent, estimate(seed_geomeans(runs, functools.partial(_best_within, spent, unit)).values()))
        for spent in at
    )


def _best_within(spent: float, unit: Unit, run: Entry) -> float:
    """A Run has no curve if no agent wrote a Program, and then its result was free."""
    reached = (step.speedup for step in run.curve if round(getattr(step, unit), 9) <= spent)
    return max(reached, default=over("eager")(run))
