"""One Run for each problem of a suite, side by side on all the devices."""

import dataclasses
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from burnish.api.additions import Additions
from burnish.api.optimize import check_agents, optimize, resume
from burnish.core.errors import BurnishError, Halt, LlmRefused, Waiting
from burnish.core.plain import to_plain
from burnish.core.problem import Environment
from burnish.core.settings import Budget, Settings, require_positive
from burnish.places.devices import Devices, devices_for
from burnish.report.progress import Board
from burnish.runs.run import Run
from burnish.studies.budgets import raised_caps, run_budget
from burnish.studies.floors import row_of_run
from burnish.studies.folder import Earlier, holding, read_earlier, require_usable, write_results
from burnish.studies.page import write_suite_page
from burnish.studies.page_file import sparing_foreign_pages
from burnish.studies.results import Results, Row, tally
from burnish.studies.selection import find_problems, select
from burnish.studies.tables import outcome

Job = TypeVar("Job")
Found = TypeVar("Found")
_LOOK_S = 2.0


class Suite:
    """What one folder holds for a suite under one set of settings, and what comes in during a sitting."""

    def __init__(
        self,
        out: Path,
        problems: Sequence[Path],
        selected: Sequence[str],
        settings: Settings,
        environment: Environment,
        max_total_cost: float | None = None,
    ) -> None:
        self.out, self.settings = out, settings
        self._problems, self._selected = problems, selected
        self._environment, self._max_total_cost = environment, max_total_cost
        self.earlier = read_earlier(out, problems, settings, environment, max_total_cost)
        self.rows = {name: Row.pending(name) for name in selected}
        self.rows |= {name: found.row for name, found in self.earlier.items()}

    def keeps(self, name: str, budget: Budget, additions: Additions) -> bool:
        """Whether the problem's Run had finished, with these caps and hints, before the sitting."""
        found = self.earlier.get(name)
        if found is None or found.budget is None:
            return False
        has_hints = set(additions.notes()) <= set(found.notes)
        return found.row.finished and has_hints and not raised_caps(found.budget, budget)

    def record(self, row: Row) -> None:
        self.rows[row.problem] = row
        self.save()

    def save(self) -> Results:
        ordered = [self.rows[path.stem] for path in self._problems if path.stem in self.rows]
        results = tally(ordered, self._selected, self.settings, self._max_total_cost, self._environment)
        write_results(self.out, results)
        return results


def bench(
    folder: Path,
    out: Path,
    settings: Settings,
    *,
    only: Sequence[str] | None = None,
    hints: Sequence[str] = (),
    max_total_cost: float | None = None,
    board: Board,
) -> Results:
    """Keeps the finished Runs in `out`, resumes the others and starts the rest. Ctrl-C stops them all."""
    require_positive("bench", or_zero=True, max_total_cost=max_total_cost)
    problems = find_problems(folder)
    selected = select(problems, only)
    names = [path.stem for path in selected]
    require_usable(out, problems)
    check_agents(_for_each_run(settings, max_total_cost, names, {}))
    additions = Additions(tuple(hints))
    additions.check(settings)

    with devices_for(settings.judge) as machine:
        environment = machine.environment
        with holding(out):
            suite = Suite(out, problems, names, settings, environment, max_total_cost)
            each = _for_each_run(settings, max_total_cost, names, suite.earlier)
            todo = [path for path in selected if not suite.keeps(path.stem, each.budget, additions)]
            suite.save()
            board.log(
                f"{len(todo)} to run, {len(selected) - len(todo)} kept, up to {machine.width} at a time"
            )
            interrupted = run_all(
                todo,
                lambda path: run_problem(path, out, each, additions, machine, board, path.stem),
                lambda _, row: suite.record(row),
                machine,
            )
            results = suite.save()
            with sparing_foreign_pages(board):
                write_suite_page(out, results)
    return dataclasses.replace(results, status="stopped") if interrupted else results


def _for_each_run(
    settings: Settings, max_total_cost: float | None, names: Sequence[str], earlier: dict[str, Earlier]
) -> Settings:
    spent = {name: found.spent_usd for name, found in earlier.items()}
    selected = [spent.pop(name, 0.0) for name in names]
    budget = run_budget(settings.budget, max_total_cost, selected, list(spent.values()))
    return dataclasses.replace(settings, budget=budget)


def run_all(
    todo: Sequence[Job],
    run: Callable[[Job], Found],
    record: Callable[[Job, Found], None],
    machine: Devices,
    width: int | None = None,
) -> bool:
    """Records each outcome, in this thread, as it comes. Returns whether Ctrl-C cut the work short."""
    pool = ThreadPoolExecutor(len(todo) or 1, thread_name_prefix="bench")
    waiting = list(todo)
    unrecorded: dict[Future[Found], Job] = {}
    try:
        while waiting or unrecorded:
            # The machine's width grows as a cluster's workers join.
            while waiting and len(unrecorded) < (width or machine.width):
                job = waiting.pop(0)
                unrecorded[pool.submit(run, job)] = job
            for future in wait(unrecorded, _LOOK_S, FIRST_COMPLETED).done:
                record(unrecorded[future], future.result())
                del unrecorded[future]
    except BaseException as cause:
        pool.shutdown(wait=False, cancel_futures=True)
        machine.interrupt()
        pool.shutdown()
        if not isinstance(cause, KeyboardInterrupt):
            raise
        for future, job in unrecorded.items():
            if not future.cancelled():
                record(job, future.result())
        return True
    pool.shutdown()
    return False


def run_problem(
    path: Path,
    out: Path,
    settings: Settings,
    additions: Additions,
    machine: Devices,
    board: Board,
    label: str,
) -> Row:
    name, folder, started = path.stem, out / path.stem, time.monotonic()
    progress = board.line(label)
    try:
        if Run.exists(folder):
            overrides = {name: to_plain(getattr(settings, name)) for name in ("budget", "llm", "roles")}
            overrides["judge"] = {"device": settings.judge.device, "cluster": settings.judge.cluster}
            overrides["search"] = {"cache": settings.search.cache}
            overrides["feedback"] = {"docs": settings.feedback.docs}
            result = resume(folder, overrides, additions=additions, machine=machine, progress=progress)
        else:
            result = optimize(path, folder, settings, additions=additions, machine=machine, progress=progress)
        row = row_of_run(name, folder, result)
    except Halt as halt:
        row = Row(name, "waiting" if isinstance(halt, Waiting) else "stopped", str(halt))
    except LlmRefused:
        raise
    except BurnishError as error:
        row = Row(name, "error", str(error), elapsed_s=time.monotonic() - started)
    except Exception as bug:
        # Hours of other problems must not be lost to it. The bench still ends as crashed, with the traceback.
        row = Row(name, "crashed", f"{type(bug).__name__}: {bug}", traceback=traceback.format_exc())
    board.finish(label, outcome(row))
    return row
