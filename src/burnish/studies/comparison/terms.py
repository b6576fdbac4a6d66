"""The caps and the hints that every Run of a comparison gets, be it old or new."""

import dataclasses
import math
from collections.abc import Sequence

from burnish.api.additions import Additions
from burnish.core.errors import UsageError
from burnish.core.settings import Budget
from burnish.studies.bench import Suite
from burnish.studies.budgets import run_budget
from burnish.studies.folder import ELSEWHERE, require_no_smaller


def equal_budget(budget: Budget, max_total_cost: float | None, paying_runs: int) -> Budget:
    """What one Run leaves unspent goes to no other, since they would then have unequal caps."""
    return run_budget(budget, max_total_cost if paying_runs else None, [0.0] * paying_runs, [])


def require_no_head_start(
    suites: Sequence[Suite], budget: Budget, paying_runs: int, additions: Additions
) -> None:
    """Raises if an earlier Run has had what the Runs to come would not get."""
    hints = {note.text for note in additions.notes()}
    runs = {suite.out / name: found for suite in suites for name, found in suite.earlier.items()}
    for folder, found in runs.items():
        if found.budget:
            require_no_smaller(folder, dataclasses.replace(found.budget, max_cost=budget.max_cost), budget)
        if hint := next((note.text for note in found.notes if note.text not in hints), None):
            raise UsageError(
                f"{folder} has had the hint {hint!r}. Give it to all Runs with --hint, or {ELSEWHERE}"
            )
    needed = max((found.needed_usd for found in runs.values()), default=0.0)
    if budget.max_cost is not None and needed > budget.max_cost and not math.isclose(needed, budget.max_cost):
        total = math.ceil(round(needed * paying_runs * 100, 6)) / 100
        raise UsageError(
            f"Each of {paying_runs} Runs would be capped at ${budget.max_cost:.4g}, but an earlier one has "
            f"used a cap of ${needed:.4g}, so the budgets would not be equal. Give --max-total-cost "
            f"{total:.2f} or more, with no --max-cost below that cap, or {ELSEWHERE}"
        )
