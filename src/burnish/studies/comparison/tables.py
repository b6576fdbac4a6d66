"""A comparison in words and tables, for the terminal, in Markdown and on its page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from burnish.core.verdict import Ratio
from burnish.report import units
from burnish.report.terminal import View, literal, table
from burnish.studies.comparison.results import Comparison, Entry, Estimate, Point, Spending, Standing
from burnish.studies.comparison.tally import unfinished
from burnish.studies.comparison.variants import differences
from burnish.studies.folder import spelled
from burnish.studies.intervals import LEAST_VALUES
from burnish.studies.tables import CLOSING, Grid, check_in_force, escaped, markdown_table, shared_reason

ON_SCORES = (
    "Geomeans over the problems, with 95% intervals over the seeds. The intervals say what other seeds "
    "would give on these problems, not what other problems would. A failure counts as 1."
)
ON_CURVES = (
    "The geomean over eager had every Run stopped at that spend. A Run that ended sooner keeps its last "
    "value. These are the search's own times, which tend to be better than the final judgement's."
)
_FINDINGS = {
    "faster": "faster",
    "slower": "slower",
    "indistinguishable": "not distinguishable from noise",
    "too_few_seeds": "too few seeds to tell",
}
_SHOWN_REASONS = 6
_SHOWN_STEPS = 4


def terminal_view(comparison: Comparison, out: Path) -> View:
    grids = [scores(comparison), pairs(comparison), spending(comparison)]
    grids += [grid for grid in at_equal_spend(comparison) if len(comparison.variants) > 1]
    view: View = []
    for header, rows in grids:
        if rows:
            view += [
                table(header, rows, right=range(1, len(header) - (header[-1] == "finding"))),
                literal(""),
            ]
    reasons = Counter(f"{run.status}: {run.reason}" for run in unscored(comparison))
    lines = [f"{units.counted(count, 'Run')} {text}" for text, count in reasons.most_common(_SHOWN_REASONS)]
    if any(run.status == "waiting" for run in comparison.runs):
        lines.append(f"The Runs are in {out / 'VARIANT' / 'seed-N' / 'PROBLEM'}.")
    lines += [on_pairs(comparison)] * bool(comparison.pairs)
    lines += [*caveats(comparison), conditions(comparison)]
    lines.append(f"The details are in {out / 'report.html'} and comparison.json.{CLOSING[comparison.status]}")
    return view + [literal(line) for line in lines]


def markdown(comparison: Comparison) -> str:
    parts: list[tuple[str, str, Sequence[Grid]]] = [
        ("Scores", ON_SCORES, [scores(comparison)]),
        ("Differences", on_pairs(comparison), [pairs(comparison)]),
        ("Spent", "", [spending(comparison)]),
        ("At equal spend", ON_CURVES, at_equal_spend(comparison)),
        ("Problems", "Speedups over eager.", [problems(comparison)]),
        ("Settings that differ", "", [settings(comparison)]),
    ]
    blocks = ["# Comparison", *map(escaped, (conditions(comparison), *caveats(comparison)))]
    for title, remark, grids in parts:
        if tables := [markdown_table(*grid) for grid in grids if grid[1]]:
            blocks += [f"## {title}", remark, *tables]
    if runs := unscored(comparison):
        lines = (
            "- "
            + escaped(f"{x.variant}, seed {x.seed}, {x.problem} ({x.status}): {reason_of(x, comparison)}")
            for x in runs
        )
        blocks += ["## Without a result", "\n".join(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def conditions(comparison: Comparison) -> str:
    counts = {"variant": comparison.variants, "seed": comparison.seeds, "problem": comparison.problems}
    size = ", ".join(units.counted(len(items), name) for name, items in counts.items())
    hardware = " and ".join(dict.fromkeys(map(units.hardware, comparison.environments)))
    text = f"{size} on {hardware}; {check_in_force(comparison.variants[0].settings.judge)}."
    budget, caps = comparison.budget, []
    if any(variant.settings.uses_llm for variant in comparison.variants):
        caps.append(units.counted(budget.max_queries, "query", "queries"))
        caps += [] if budget.max_cost is None else [units.dollars(budget.max_cost)]
    caps += [] if budget.max_time is None else [units.duration(budget.max_time)]
    return f"{text} Each Run may spend {' and '.join(caps)}." if caps else text


def caveats(comparison: Comparison) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    seeds = len(comparison.counted_seeds)
    if not seeds:
        yield "There is nothing to compare yet: no problem has been finished by every variant at one seed."
        return
    if not comparison.is_complete:
        open_runs = Counter(run.variant for run in unfinished(comparison.runs))
        yield (
            f"Provisional: the figures cover {len(comparison.counted_problems)} of "
            f"{units.counted(len(comparison.problems), 'problem')} at {seeds} of "
            f"{units.counted(len(comparison.seeds), 'seed')}, which every variant has finished. "
            f"Runs not finished: {', '.join(f'{count} of {name}' for name, count in open_runs.items())}."
        )
    if seeds < LEAST_VALUES:
        advice = f" Give --repeats {LEAST_VALUES} or more." * (len(comparison.seeds) < LEAST_VALUES)
        yield f"An interval needs {LEAST_VALUES} seeds, so any difference here may be noise.{advice}"
    if len({environment.device_name for environment in comparison.environments}) > 1:
        yield "The Runs were measured on different devices, so a difference may be the hardware's."


def on_pairs(comparison: Comparison) -> str:
    chance = " Each pair is tested alone, so about 1 in 20 pairs of equal variants differs by chance."
    text = "Ratios of the geomeans over eager, paired by seed, with 95% intervals."
    return text + chance * (len(comparison.pairs) > 1)


def scores(comparison: Comparison) -> Grid:
    variants = [variant for variant in comparison.variants if variant.geomean]
    baselines = list(comparison.variants[0].geomean)
    return ["variant", *(f"over {name}" for name in baselines)], [
        [x.name, *(with_interval(x.geomean[name]) + _failed(x.failures[name]) for name in baselines)]
        for x in variants
    ]


def pairs(comparison: Comparison) -> Grid:
    return ["pair", "ratio", "finding"], [
        [f"{pair.variant} over {pair.over}", with_interval(pair.ratio), _FINDINGS[pair.finding]]
        for pair in comparison.pairs
    ]


def spending(comparison: Comparison) -> Grid:
    """The means are over the Runs that count, and the totals over all."""
    header = ["variant", "queries a Run", "cost a Run", "time a Run", "Runs", "all queries", "all cost"]
    return header, [
        [x.name, *_means(x.counted), str(x.spent.runs), str(x.spent.queries), units.dollars(x.spent.cost_usd)]
        for x in comparison.variants
    ]


def at_equal_spend(comparison: Comparison) -> tuple[Grid, Grid]:
    """By queries, and by dollars."""
    by_queries = {variant.name: _some(variant.by_queries) for variant in comparison.variants}
    by_cost = {variant.name: _some(variant.by_cost) for variant in comparison.variants}
    queries = [units.counted(int(x.spent), "query", "queries") for x in max(by_queries.values(), key=len)]
    costs = [units.dollars(point.spent) for point in max(by_cost.values(), key=len)]
    return _at_marks(by_queries, queries), _at_marks(by_cost, costs)


def problems(comparison: Comparison) -> Grid:
    failures = Counter(
        (x.problem, x.variant) for x in unscored(comparison) if x.seed in comparison.counted_seeds
    )

    def cell(problem: str, variant: Standing) -> str:
        failed = failures[problem, variant.name]
        is_measured = failed < len(comparison.counted_seeds)
        return with_interval(variant.by_problem[problem]) + _failed(failed) if is_measured else "failed"

    return ["problem", *(variant.name for variant in comparison.variants)], [
        [name, *(cell(name, variant) for variant in comparison.variants)]
        for name in comparison.counted_problems
    ]


def settings(comparison: Comparison) -> Grid:
    differing = differences([variant.settings for variant in comparison.variants])
    header = ["setting", *(variant.name for variant in comparison.variants)]
    return header, [[key, *(_shown(key, x) for x in values)] for key, values in differing.items()]


def unscored(comparison: Comparison) -> list[Entry]:
    return [run for run in comparison.runs if "eager" not in run.speedup and run.status != "pending"]


def reason_of(run: Entry, comparison: Comparison) -> str:
    variant = next(x for x in comparison.variants if x.name == run.variant)
    return shared_reason(run.status, run.reason, variant.settings)


def with_interval(found: Estimate) -> str:
    if found.low is None or found.high is None:
        return units.times(found.ratio)
    return f"{units.times(found.ratio)} ({units.interval(Ratio(found.ratio, found.low, found.high))})"


def _shown(key: str, value: object) -> str:
    """A command line or an address may hold a secret."""
    if key.endswith(".spec") and str(value).startswith("command:"):
        return "a command"
    return "an address" if value and key.endswith((".url", ".cluster")) else spelled(value)


def _failed(count: int) -> str:
    return f", {units.counted(count, 'failure')}" if count else ""


def _means(spent: Spending) -> list[str]:
    if not spent.runs:
        return [units.MISSING] * 3
    cost = spent.cost_usd and spent.cost_usd / spent.runs
    return [
        f"{spent.queries / spent.runs:.1f}",
        units.dollars(cost),
        units.duration(spent.elapsed_s / spent.runs),
    ]


def _some(points: Sequence[Point]) -> list[Point]:
    indices = {round((len(points) - 1) * step / _SHOWN_STEPS) for step in range(1, _SHOWN_STEPS + 1)}
    return [point for index, point in enumerate(points) if index and index in indices]


def _at_marks(curves: dict[str, list[Point]], marks: Sequence[str]) -> Grid:
    return ["variant", *(f"at {mark}" for mark in marks)], [
        [name, *([with_interval(point.speedup) for point in points] or [units.dollars(None)] * len(marks))]
        for name, points in curves.items()
        if marks
    ]
