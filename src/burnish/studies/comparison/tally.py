"""Which Runs count, and what they add up to."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from burnish.core.problem import Environment
from burnish.core.result import FORMAT
from burnish.core.settings import Budget
from burnish.studies.comparison.curves import curve, marks
from burnish.studies.comparison.estimates import estimate, over, pair, seed_geomeans
from burnish.studies.comparison.results import Comparison, Entry, Spending, Standing
from burnish.studies.comparison.variants import Variant
from burnish.studies.results import FINISHED, overall_status


def tally(
    variants: Sequence[Variant],
    runs: Sequence[Entry],
    selected: Sequence[str],
    budget: Budget,
    max_total_cost: float | None,
    environments: Sequence[Environment],
) -> Comparison:
    """`runs` has an Entry for each variant, seed and problem, started or not."""
    seeds, problems = _finished_by_all(runs)
    counted = [run for run in runs if run.seed in seeds and run.problem in problems]
    standings = tuple(_standing(variant, runs, counted) for variant in variants)
    spent = _spending(runs)
    return Comparison(
        format=FORMAT,
        status=overall_status({run.status for run in runs if run.problem in selected}),
        budget=budget,
        max_total_cost=max_total_cost,
        environments=tuple(environments),
        queries=spent.queries,
        cost_usd=spent.cost_usd,
        seeds=tuple(dict.fromkeys(run.seed for run in runs)),
        problems=tuple(dict.fromkeys(run.problem for run in runs)),
        counted_seeds=seeds,
        counted_problems=problems,
        variants=standings,
        pairs=tuple(pair(b, a) for a, b in itertools.combinations(standings, 2) if counted),
        runs=tuple(runs),
    )


def unfinished(runs: Sequence[Entry]) -> list[Entry]:
    """An error in every variant is the Problem's, and so a result. In only some, it is none."""
    runnable = {(run.problem, run.seed) for run in runs if run.status != "error"}
    return [run for run in runs if run.status not in FINISHED and (run.problem, run.seed) in runnable]


def _finished_by_all(runs: Sequence[Entry]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Seeds and problems with no gap between them, so that each geomean is over the same work.

    Of the sets of seeds that some problem has finished, it takes the one that keeps the most Runs.
    """
    gaps = {(run.problem, run.seed) for run in unfinished(runs)}
    finished = defaultdict(list)
    for problem, seed in dict.fromkeys((run.problem, run.seed) for run in runs):
        if (problem, seed) not in gaps:
            finished[problem].append(seed)
    order = dict.fromkeys(run.problem for run in runs)
    choices = [
        (tuple(seeds), tuple(name for name in order if set(seeds) <= set(finished.get(name, ()))))
        for seeds in finished.values()
    ]
    return max(choices, key=lambda x: (len(x[0]) * len(x[1]), len(x[1])), default=((), ()))


def _standing(variant: Variant, runs: Sequence[Entry], counted: Sequence[Entry]) -> Standing:
    own = [run for run in counted if run.variant == variant.name]
    baselines = dict.fromkeys(("eager", *variant.settings.judge.baselines) if own else ())
    return Standing(
        variant.name,
        variant.settings,
        geomean={name: estimate(seed_geomeans(own, over(name)).values()) for name in baselines},
        failures={name: sum(name not in run.speedup for run in own) for name in baselines},
        by_seed={str(seed): geomean for seed, geomean in seed_geomeans(own, over("eager")).items()},
        by_problem={
            problem: estimate(over("eager")(run) for run in own if run.problem == problem)
            for problem in dict.fromkeys(run.problem for run in own)
        },
        by_queries=curve(own, "queries", marks(counted, "queries")),
        by_cost=curve(own, "cost_usd", marks(counted, "cost_usd")),
        counted=_spending([run for run in own if run.status != "error"]),
        spent=_spending([run for run in runs if run.variant == variant.name]),
    )


def _spending(runs: Sequence[Entry]) -> Spending:
    costs = [run.cost_usd for run in runs if run.queries]
    return Spending(
        runs=sum(run.status != "pending" for run in runs),
        queries=sum(run.queries for run in runs),
        cost_usd=None if None in costs else sum(filter(None, costs), 0.0),
        elapsed_s=sum((run.elapsed_s for run in runs), 0.0),
    )
