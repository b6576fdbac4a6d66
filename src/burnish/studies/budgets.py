"""How a bench's budget becomes each Run's."""

import dataclasses
import math
from collections.abc import Sequence

from burnish.core.settings import Budget


def run_budget(
    budget: Budget, max_total_cost: float | None, selected: Sequence[float], others: Sequence[float]
) -> Budget:
    """Splits `max_total_cost` evenly, given what the selected Runs and the others have spent.

    A Run's own cap is hard and counts its calls in flight, so the total holds with no ledger between
    Runs. Even shares also keep the scores independent of the order in which the problems run.
    """
    if max_total_cost is None:
        return budget
    left, sharing = max_total_cost - sum(others), sorted(selected)
    while sharing and sharing[-1] > left / len(sharing):
        left -= sharing.pop()
    share = left / len(sharing) if sharing else 0.0
    return dataclasses.replace(budget, max_cost=min(share, _limit(budget.max_cost)))


def raised_caps(before: Budget, after: Budget) -> list[str]:
    """The caps that `after` raises or lifts."""
    names = (field.name for field in dataclasses.fields(Budget))
    return [name for name in names if _limit(getattr(after, name)) > _limit(getattr(before, name))]


def _limit(cap: float | None) -> float:
    return math.inf if cap is None else cap
