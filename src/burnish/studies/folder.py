"""A bench's folder: one Run a problem, `results.json` and `results.md`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import filelock

from burnish.core.errors import UsageError
from burnish.core.feedback import Note
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Environment
from burnish.core.settings import Budget, Settings
from burnish.problems.files import read_problem
from burnish.runs import disk, person, strict_json
from burnish.runs.journal import require_known_format
from burnish.runs.run import RESULT, Run, read_result
from burnish.studies.budgets import raised_caps
from burnish.studies.floors import row_of_run
from burnish.studies.results import Results, Row
from burnish.studies.tables import markdown

RESULTS = "results.json"
TABLE = "results.md"
COMPARISON = "comparison.json"
REST_PER_WRITE = 20
"""The summaries grow with the run, so after writing them the bench waits this many times as long."""
T = TypeVar("T")
_LOCK = ".bench.lock"
ELSEWHERE = "choose another folder with -o."
_CONNECTION = ("url", "key_env", "timeout", "concurrency", "retries", "backoff", "cluster")
"""How a model or a device is reached, which may change between two sittings."""


@dataclass(frozen=True)
class Earlier:
    """What the folder already holds about one problem."""

    row: Row
    budget: Budget | None = None
    """None if there is no Run."""
    spent_usd: float = 0.0
    notes: tuple[Note, ...] = ()
    needed_usd: float = 0.0
    """A cost cap of this much would have refused none of its calls."""


def require_usable(out: Path, problems: Sequence[Path]) -> None:
    """Raises if `out` holds what is not this suite's. Writes nothing."""
    names = names_in(out)
    require_no_comparison(out)
    stems = {path.stem for path in problems}
    is_bench = read_results(out) is not None
    for name in names:
        is_run = Run.exists(out / name)
        if is_run and name not in stems:
            raise UsageError(
                f"{out} is occupied: the Run {name} has no problem file in {problems[0].parent}. "
                f"Move it away, or {ELSEWHERE}"
            )
        if name in stems and not is_run:
            Run.check_free(out / name)
        elif not (is_run or is_bench):  # Logs and notes may lie beside a bench's own results.
            raise UsageError(f"{out} is occupied by other files, such as {name}. Please {ELSEWHERE}")


def names_in(out: Path) -> list[str]:
    """Less the hidden ones. A folder that does not exist has none."""
    try:
        return sorted(name for name in os.listdir(out) if not name.startswith("."))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"Cannot use {out}: {error.strerror}. Please {ELSEWHERE}") from None


def require_no_comparison(out: Path) -> None:
    if os.path.exists(out / COMPARISON) and not os.path.exists(out / RESULTS):
        raise UsageError(
            f"{out} is occupied by a comparison. Give its --compare and --repeats again, or {ELSEWHERE}"
        )


@contextlib.contextmanager
def holding(out: Path) -> Iterator[None]:
    """Makes the folder, and keeps a second bench out of it."""
    lock = filelock.FileLock(out / _LOCK)
    with disk.writing(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"{out} is in use by another bench. Wait for it, or {ELSEWHERE}") from None
    try:
        yield
    finally:
        lock.release()


def read_earlier(
    out: Path,
    problems: Sequence[Path],
    settings: Settings,
    environment: Environment,
    max_total_cost: float | None,
) -> dict[str, Earlier]:
    """Raises if anything there was measured under other settings or on another problem file.

    The Runs themselves are the record, so Runs that were copied in from other hosts count too.
    """
    earlier = {}
    if results := read_results(out):
        require_alike(out, results.settings, results.environment, settings, environment)
        require_no_smaller(out, results.settings.budget, settings.budget)
        if max_total_cost is not None and max_total_cost < (results.max_total_cost or 0):
            raise UsageError(
                f"{out} was run with --max-total-cost {results.max_total_cost:g}. "
                f"Give at least as much, or {ELSEWHERE}"
            )
        failed = (row for row in results.problems if row.status in ("error", "crashed"))
        earlier = {row.problem: Earlier(row) for row in failed}
    for path in problems:
        if Run.exists(out / path.stem):
            run = _read_run(out / path.stem, path, settings, environment)
            if path.stem in earlier and not run.row.finished:
                run = dataclasses.replace(run, row=earlier[path.stem].row)
            earlier[path.stem] = run
    return {path.stem: earlier[path.stem] for path in problems if path.stem in earlier}


def write_results(out: Path, results: Results) -> None:
    text = strict_json.dumps(results, indent=2) + "\n"
    with disk.writing(out):
        out.mkdir(parents=True, exist_ok=True)
    disk.write_atomically({out / RESULTS: text, out / TABLE: markdown(results)})


def read_stored(kind: type[T], path: Path) -> T | None:
    """None if there is no such file. One that is no `kind` raises OSError, ValueError or TypeError."""
    try:
        data = strict_json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    if found := strict_json.format_of(data):
        require_known_format(path, found)
    return from_plain(kind, data)


def read_results(out: Path) -> Results | None:
    try:
        return read_stored(Results, out / RESULTS)
    except (OSError, ValueError, TypeError):
        raise UsageError(
            f"{out} is occupied: its {RESULTS} is not a bench's, or is damaged. Move it away, or {ELSEWHERE}"
        ) from None


def _read_run(folder: Path, path: Path, settings: Settings, environment: Environment) -> Earlier:
    with Run.open(folder) as run:
        problem, stored, calls = run.journal.problem, run.journal.settings, run.journal.calls()
        notes = tuple(person.notes(run.journal))
    if read_problem(path).source != problem.source:
        raise UsageError(
            f"{path} has changed since its Run began. Remove {folder} to start that problem again, "
            f"or {ELSEWHERE}"
        )
    if (folder / RESULT).exists():
        row = row_of_run(path.stem, folder, read_result(folder))
    else:
        row = Row(path.stem, "stopped", "It was cut short before its first result.")
    require_alike(folder, stored, row.environment, settings, environment)
    # A call that a kill left unanswered may have been billed in full.
    costs = (call.reply.cost_usd if call.reply else call.reserved_usd for call in calls)
    spent = sum(filter(None, costs), 0.0)
    # A call is sent only if its worst case fits under the cap.
    needed = spent + max((call.reserved_usd or 0.0 for call in calls), default=0.0)
    if stored.budget.max_cost is not None:
        needed = max(spent, min(needed, stored.budget.max_cost))
    return Earlier(row, stored.budget, spent, notes, needed)


def require_alike(
    folder: Path, stored: Settings, stored_on: Environment | None, settings: Settings, on: Environment
) -> None:
    before, now = comparable(stored, stored_on or on), comparable(settings, on)
    changes = [
        f"{key} was {spelled(before.get(key))} and is now {spelled(now.get(key))}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise UsageError(
            f"{folder} was run with other settings: {'; '.join(changes)}. Give the same ones, or {ELSEWHERE}"
        )


def require_no_smaller(out: Path, before: Budget, now: Budget) -> None:
    for name in raised_caps(now, before):
        raise UsageError(
            f"{out} was run with a larger budget: budget.{name} was {spelled(getattr(before, name))} "
            f"and is now {getattr(now, name)}. Give at least as much, or {ELSEWHERE}"
        )


def comparable(settings: Settings, environment: Environment) -> dict[str, Any]:
    """Dotted keys. Which GPU is used, and in what order the baselines are named, makes no difference."""
    sections = to_plain(settings)
    del sections["budget"], sections["search"]["cache"], sections["feedback"]["docs"]
    flat = {key: value for key, value in dotted(sections).items() if key.split(".")[-1] not in _CONNECTION}
    flat["judge.device"] = "cuda" if environment.on_gpu else "cpu"
    flat["judge.baselines"] = ",".join(sorted({"eager", *settings.judge.baselines}))
    return flat


def dotted(tables: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tables.items():
        is_table = isinstance(value, Mapping)
        flat |= {f"{name}.{key}": x for key, x in dotted(value).items()} if is_table else {name: value}
    return flat


def spelled(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ",".join(map(spelled, value)) or "none"
    if isinstance(value, dict):
        return " ".join(map(spelled, value.values()))
    return "unset" if value is None else str(value)
