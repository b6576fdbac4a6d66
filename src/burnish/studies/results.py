"""The content of a bench's `results.json`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from burnish.core.problem import Environment
from burnish.core.profile import Bound
from burnish.core.program import Origin
from burnish.core.result import FORMAT, Contribution, Result
from burnish.core.settings import Settings
from burnish.core.steps import GROUPS
from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.studies.scores import Score, score

RowStatus = Literal[
    "improved", "unchanged", "unverifiable", "waiting", "stopped", "pending", "error", "crashed"
]
"""A Run's status, or: not started, refused with a `BurnishError`, ended by a bug of ours."""

FINISHED = ("improved", "unchanged", "unverifiable")

BenchStatus = Literal["done", "waiting", "stopped", "crashed"]


@dataclass(frozen=True)
class Row:
    problem: str
    status: RowStatus
    reason: str
    origin: Origin | None = None
    applied: tuple[str, ...] = ()
    needs_compiler: bool = False
    time_ms: float | None = None
    speedup: dict[str, Ratio] | None = None
    baselines: dict[str, Baseline] = field(default_factory=dict)
    peak_memory_bytes: int | None = None
    relative_error: float | None = None
    queries: int = 0
    cost_usd: float | None = None
    elapsed_s: float = 0.0
    environment: Environment | None = None
    traceback: str | None = None
    eager_peak_memory_bytes: int | None = None
    contributions: tuple[Contribution, ...] = ()
    floor_ms: float | None = None
    """The roofline's least time for the reference's work. None if the Run has no profile."""
    bound: Bound | None = None
    distance: float | None = None
    """`time_ms` over `floor_ms`."""

    @staticmethod
    def pending(problem: str) -> "Row":
        return Row(problem, "pending", "It has not started.")

    @staticmethod
    def of(problem: str, result: Result) -> "Row":
        verdict = result.verdict or Verdict("failed", "nothing was judged")
        eager = verdict.baselines.get("eager")
        return Row(
            problem,
            result.status,
            result.reason,
            origin=result.origin,
            applied=result.applied,
            needs_compiler=result.needs_compiler,
            time_ms=verdict.time_ms,
            speedup=result.speedup,
            baselines=verdict.baselines,
            peak_memory_bytes=verdict.peak_memory_bytes,
            relative_error=verdict.relative_error,
            queries=result.queries,
            cost_usd=result.cost_usd,
            elapsed_s=result.elapsed_s,
            environment=result.environment,
            eager_peak_memory_bytes=eager.peak_memory_bytes if eager else None,
            contributions=result.contributions,
        )

    def with_floor(self, floor_ms: float | None, bound: Bound | None) -> "Row":
        if not (floor_ms and self.time_ms):
            return self
        return replace(self, floor_ms=floor_ms, bound=bound, distance=self.time_ms / floor_ms)

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    def ratio_over(self, baseline: str) -> float | None:
        """What the scores count. None is a failure."""
        if self.status not in ("improved", "unchanged"):
            return None
        if baseline == "eager" and self.origin == "reference":
            return 1.0  # The reference is eager, and timing noise must not earn it a place in fast_1.
        speedup = (self.speedup or {}).get(baseline)
        return speedup.ratio if speedup else None

    def speedup_over(self, baseline: str) -> Ratio | None:
        """`ratio_over` with its interval. The reference's over eager has no width."""
        if (ratio := self.ratio_over(baseline)) is None:
            return None
        measured = (self.speedup or {}).get(baseline)
        return measured if measured and measured.ratio == ratio else Ratio(ratio, ratio, ratio)

    def gain_from(self, group: str) -> float | None:
        return next(
            (part.gain.ratio for part in self.contributions if part.group == group and part.gain), None
        )


@dataclass(frozen=True)
class Results:
    format: int
    status: BenchStatus
    """Of the problems that the last command selected."""
    settings: Settings
    max_total_cost: float | None
    environment: Environment
    queries: int
    cost_usd: float | None
    scores: dict[str, Score]
    problems: tuple[Row, ...]
    gains: dict[str, float] = field(default_factory=dict)
    """For each group of steps, the geomean of its gain over the problems that have contributions."""


def tally(
    rows: Sequence[Row],
    selected: Sequence[str],
    settings: Settings,
    max_total_cost: float | None,
    environment: Environment,
) -> Results:
    costs = [row.cost_usd for row in rows if row.queries]
    baselines = dict.fromkeys(("eager", *settings.judge.baselines))
    return Results(
        format=FORMAT,
        status=overall_status({row.status for row in rows if row.problem in selected}),
        settings=settings,
        max_total_cost=max_total_cost,
        environment=environment,
        queries=sum(row.queries for row in rows),
        cost_usd=None if None in costs else sum(filter(None, costs), 0.0),
        scores={name: score([row.ratio_over(name) for row in rows]) for name in baselines},
        problems=tuple(rows),
        gains=_gains([row for row in rows if row.contributions]),
    )


def _gains(rows: Sequence[Row]) -> dict[str, float]:
    """A group with no gain of its own counts as 1, so that the geomeans multiply as each row's gains do."""
    if not rows:
        return {}
    return {group: statistics.geometric_mean(row.gain_from(group) or 1.0 for row in rows) for group in GROUPS}


def overall_status(statuses: set[RowStatus]) -> BenchStatus:
    if statuses & {"stopped", "pending"}:
        return "stopped"
    if "crashed" in statuses:
        return "crashed"
    return "waiting" if "waiting" in statuses else "done"
