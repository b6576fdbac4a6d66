"""A suite's scores over one baseline."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

FAST_P = (0, 0.5, 0.8, 1, 1.5, 2)
"""KernelBench's thresholds."""


@dataclass(frozen=True)
class Score:
    problems: int
    failures: int
    """Problems with no speedup to show. Each counts as 1 in `geomean` and `mean`."""
    geomean: float
    mean: float
    minimum: float | None
    """Over the problems that have a speedup."""
    success_rate: float
    fast_p: dict[str, float]
    """For each p, the share of all problems that are correct and more than p times as fast."""


def score(speedups: Sequence[float | None]) -> Score:
    """One entry a problem; None is a failure. A slower result keeps its ratio below 1."""
    measured = [ratio for ratio in speedups if ratio is not None]
    counted = [1.0 if ratio is None else ratio for ratio in speedups]
    return Score(
        problems=len(speedups),
        failures=len(speedups) - len(measured),
        geomean=statistics.geometric_mean(counted),
        mean=statistics.fmean(counted),
        minimum=min(measured, default=None),
        success_rate=len(measured) / len(speedups),
        fast_p={str(p): sum(ratio > p for ratio in measured) / len(speedups) for p in FAST_P},
    )
