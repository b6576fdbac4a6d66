"""One Run for each variant, seed and problem, side by side on all the devices."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from burnish.api.additions import Additions
from burnish.api.optimize import check_agents
from burnish.core.errors import SetupError, UsageError
from burnish.core.problem import Environment
from burnish.core.settings import Budget, require_positive
from burnish.places.devices import Devices, devices_for
from burnish.report.progress import Board
from burnish.runs.run import read_result
from burnish.studies.bench import Suite, run_all, run_problem
from burnish.studies.comparison.folder import require_covered, suite_folder, write_comparison
from burnish.studies.comparison.page import write_comparison_pages
from burnish.studies.comparison.results import Comparison, Entry
from burnish.studies.comparison.tally import tally
from burnish.studies.comparison.terms import equal_budget, require_no_head_start
from burnish.studies.comparison.variants import Variant
from burnish.studies.folder import REST_PER_WRITE, holding
from burnish.studies.page_file import sparing_foreign_pages
from burnish.studies.results import Row
from burnish.studies.selection import find_problems, select

_MOST_REPEATS = 1000
_BEHIND = "It finished under a smaller budget, or without a hint, and has yet to go on."


@dataclass(frozen=True)
class _Job:
    variant: str
    seed: int
    path: Path


def compare(
    folder: Path,
    out: Path,
    variants: Sequence[Variant],
    *,
    repeats: int = 1,
    only: Sequence[str] | None = None,
    hints: Sequence[str] = (),
    max_total_cost: float | None = None,
    board: Board,
) -> Comparison:
    """Keeps the finished Runs in `out`, resumes the others and starts the rest. Ctrl-C stops them all."""
    require_positive("bench", or_zero=True, max_total_cost=max_total_cost)
    if not 1 <= repeats <= _MOST_REPEATS:
        raise UsageError(f"--repeats must be from 1 to {_MOST_REPEATS}, not {repeats}.")
    shared, additions = variants[0].settings, Additions(tuple(hints))
    seeds = range(shared.search.seed, shared.search.seed + repeats)
    problems = find_problems(folder)
    selected = select(problems, only)
    for variant in variants:
        _check(variant, seeds[-1], max_total_cost, additions)
    require_covered(out, [variant.name for variant in variants], seeds, problems)

    with devices_for(shared.judge) as machine:
        environment = machine.environment
        with holding(out):
            study = _Study(out, variants, seeds, problems, selected, environment, max_total_cost, additions)
            for variant in variants:
                if variant.overridden:
                    board.log(f"{variant.name}: {'; '.join(variant.overridden)}")
            todo = study.todo()
            kept = len(variants) * repeats * len(selected) - len(todo)
            board.log(f"{len(todo)} to run, {kept} kept, up to {machine.width} at a time")
            study.save()
            interrupted = run_all(todo, lambda job: study.run(job, machine, board), study.record, machine)
            comparison = study.save()
            with sparing_foreign_pages(board):
                write_comparison_pages(out, comparison)
    return dataclasses.replace(comparison, status="stopped") if interrupted else comparison


def _check(variant: Variant, seed: int, max_total_cost: float | None, additions: Additions) -> None:
    settings = variant.at(seed)
    try:
        check_agents(dataclasses.replace(settings, budget=equal_budget(settings.budget, max_total_cost, 1)))
        additions.check(settings)
    except (UsageError, SetupError) as error:
        raise type(error)(f"In the variant {variant.name}: {error}") from None


class _Study:
    """What the folder holds, and what comes in during a sitting. Making one writes nothing."""

    def __init__(
        self,
        out: Path,
        variants: Sequence[Variant],
        seeds: range,
        problems: Sequence[Path],
        selected: Sequence[Path],
        environment: Environment,
        max_total_cost: float | None,
        additions: Additions,
    ) -> None:
        self._out, self._variants, self._seeds, self._selected = out, variants, seeds, selected
        self._environment, self._max_total_cost, self._additions = environment, max_total_cost, additions
        self._next_save = 0.0
        self._names = [path.stem for path in selected]
        self._suites = {
            (x.name, seed): Suite(
                suite_folder(out, x.name, seed), problems, self._names, x.at(seed), environment
            )
            for x in variants
            for seed in seeds
        }
        # Problems that earlier commands selected stay in the comparison, and keep their share of the cost.
        listed = [path for path in problems if any(path.stem in x.rows for x in self._suites.values())]
        paying = sum(variant.settings.uses_llm for variant in variants) * len(seeds) * len(listed)
        self._budget: Budget = equal_budget(variants[0].settings.budget, max_total_cost, paying)
        require_no_head_start(list(self._suites.values()), self._budget, paying, additions)
        jobs = [_Job(variant, seed, path) for variant, seed in self._suites for path in listed]
        self._kept = {x for x in jobs if self._suite(x).keeps(x.path.stem, self._budget, additions)}
        self._entries = {job: self._entry(job, is_current=job in self._kept) for job in jobs}

    def todo(self) -> list[_Job]:
        """Seed by seed, so that a comparison that is cut short has whole seeds to show.

        The variants take turns at going first, since the first to meet a problem fills the compilers' caches.
        """
        names, jobs = [variant.name for variant in self._variants], []
        for seed in self._seeds:
            for index, path in enumerate(self._selected):
                first = (seed - self._seeds[0] + index) % len(names)
                jobs += [_Job(name, seed, path) for name in names[first:] + names[:first]]
        return [job for job in jobs if job not in self._kept]

    def run(self, job: _Job, machine: Devices, board: Board) -> Row:
        suite = self._suite(job)
        settings = dataclasses.replace(suite.settings, budget=self._budget)
        label = str(suite.out.relative_to(self._out) / job.path.stem)
        return run_problem(job.path, suite.out, settings, self._additions, machine, board, label)

    def record(self, job: _Job, row: Row) -> None:
        self._suite(job).record(row)
        self._entries[job] = self._entry(job, is_current=True)
        if (began := time.monotonic()) >= self._next_save:
            self.save()
            self._next_save = began + REST_PER_WRITE * (time.monotonic() - began)

    def save(self) -> Comparison:
        rows = (row for suite in self._suites.values() for row in suite.rows.values())
        used = list(dict.fromkeys(row.environment for row in rows if row.environment)) or [self._environment]
        runs = list(self._entries.values())
        comparison = tally(self._variants, runs, self._names, self._budget, self._max_total_cost, used)
        write_comparison(self._out, comparison)
        return comparison

    def _suite(self, job: _Job) -> Suite:
        return self._suites[job.variant, job.seed]

    def _entry(self, job: _Job, *, is_current: bool) -> Entry:
        suite, name = self._suite(job), job.path.stem
        row = suite.rows.get(name) or Row.pending(name)
        if row.finished and not is_current:
            row = dataclasses.replace(row, status="stopped", reason=_BEHIND)
        metrics = read_result(suite.out / name).step_metrics if row.finished else None
        ratios = {baseline: row.ratio_over(baseline) for baseline in ("eager", *(row.speedup or ()))}
        return Entry(
            job.variant,
            job.seed,
            name,
            row.status,
            row.reason,
            {baseline: ratio for baseline, ratio in ratios.items() if ratio is not None},
            row.queries,
            row.cost_usd,
            row.elapsed_s,
            metrics.curve if metrics else (),
            row.traceback,
        )
