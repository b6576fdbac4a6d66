"""Geomeans and paired ratios. The seed is the unit, since only seeds repeat the same experiment."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from burnish.core.verdict import Ratio
from burnish.studies.comparison.results import Entry, Estimate, Finding, Pair, Standing
from burnish.studies.intervals import mean_interval


def estimate(ratios: Iterable[float]) -> Estimate:
    logs = [math.log(ratio) for ratio in ratios]
    return Estimate(*map(math.exp, (statistics.fmean(logs), *(mean_interval(logs) or ()))))


def seed_geomeans(runs: Sequence[Entry], speedup: Callable[[Entry], float]) -> dict[int, float]:
    by_seed = defaultdict(list)
    for run in runs:
        by_seed[run.seed].append(speedup(run))
    return {seed: statistics.geometric_mean(ratios) for seed, ratios in by_seed.items()}


def over(baseline: str) -> Callable[[Entry], float]:
    """A failure counts as 1, as in a suite's scores."""
    return lambda run: run.speedup.get(baseline, 1.0)


def pair(variant: Standing, other: Standing) -> Pair:
    ratio = estimate(geomean / other.by_seed[seed] for seed, geomean in variant.by_seed.items())
    return Pair(variant.name, other.name, ratio, _finding(ratio))


def _finding(found: Estimate) -> Finding:
    """As for the judge, a gain within the noise between two processes is none, however steady it is."""
    if found.low is None or found.high is None:
        return "too_few_seeds"
    if Ratio(found.ratio, found.low, found.high).is_win:
        return "faster"
    return "slower" if Ratio(1 / found.ratio, 1 / found.high, 1 / found.low).is_win else "indistinguishable"
