"""The content of `comparison.json`."""

from dataclasses import dataclass
from typing import Literal

from burnish.core.metrics import Milestone
from burnish.core.problem import Environment
from burnish.core.settings import Budget, Settings
from burnish.studies.results import BenchStatus, RowStatus

Finding = Literal["faster", "slower", "indistinguishable", "too_few_seeds"]


@dataclass(frozen=True)
class Estimate:
    """A geomean over seeds with its 95% interval. Too few seeds give none."""

    ratio: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Entry:
    """The Run of one variant at one seed on one problem."""

    variant: str
    seed: int
    problem: str
    status: RowStatus
    reason: str
    speedup: dict[str, float]
    """A baseline that is absent is a failure."""
    queries: int = 0
    cost_usd: float | None = None
    elapsed_s: float = 0.0
    curve: tuple[Milestone, ...] = ()
    traceback: str | None = None


@dataclass(frozen=True)
class Point:
    spent: float
    """By each Run, at most."""
    speedup: Estimate


@dataclass(frozen=True)
class Spending:
    runs: int
    queries: int
    cost_usd: float | None
    elapsed_s: float


@dataclass(frozen=True)
class Standing:
    """Of one variant. All but `spent` covers the Runs that count, and is empty while none does."""

    name: str
    settings: Settings
    geomean: dict[str, Estimate]
    failures: dict[str, int]
    by_seed: dict[str, float]
    """Each seed's geomean over eager."""
    by_problem: dict[str, Estimate]
    by_queries: tuple[Point, ...]
    by_cost: tuple[Point, ...]
    """Empty if a Run has no price."""
    counted: Spending
    spent: Spending


@dataclass(frozen=True)
class Pair:
    variant: str
    over: str
    ratio: Estimate
    """Of their geomeans over eager, paired by seed."""
    finding: Finding


@dataclass(frozen=True)
class Comparison:
    format: int
    status: BenchStatus
    """Of the problems that the last command selected."""
    budget: Budget
    """Of each Run, with its share of `max_total_cost`."""
    max_total_cost: float | None
    environments: tuple[Environment, ...]
    queries: int
    cost_usd: float | None
    seeds: tuple[int, ...]
    problems: tuple[str, ...]
    counted_seeds: tuple[int, ...]
    counted_problems: tuple[str, ...]
    """Every variant has finished each of these at each of `counted_seeds`."""
    variants: tuple[Standing, ...]
    pairs: tuple[Pair, ...]
    runs: tuple[Entry, ...]

    @property
    def is_complete(self) -> bool:
        return (self.counted_seeds, self.counted_problems) == (self.seeds, self.problems)
