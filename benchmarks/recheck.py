"""Judges a bench's `model.py` files again: all under PIKE's check, and some in a race with `autotune`.

Usage: python benchmarks/recheck.py FOLDER DIR [--autotune NAMES] [--part pike|autotune]

Of DIR it needs only `results.json`, and each Run's `model.py` and `result.json`. It writes `recheck.json`
and `recheck.md` there after each judgement, and the same command again does what is left.
"""

import argparse
import statistics
import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from burnish.api.check import verdicts_for
from burnish.core.errors import BurnishError, Halt, UsageError
from burnish.core.problem import Environment, Problem
from burnish.core.profile import Bound
from burnish.core.program import Program
from burnish.core.settings import BaselineName, JudgeSettings
from burnish.core.verdict import Ratio, Verdict
from burnish.problems.files import read_problem
from burnish.report import units
from burnish.report.progress import Board
from burnish.runs import disk, strict_json
from burnish.runs.run import read_model, read_result
from burnish.studies import tables
from burnish.studies.bench import run_all
from burnish.studies.floors import row_of_run
from burnish.studies.folder import RESULTS, holding, read_results, read_stored
from burnish.studies.results import Results, Row
from burnish.studies.scores import score
from burnish.studies.selection import find_problems, select
from burnish.workers.machine import Machine

Part = Literal["pike", "autotune"]
Outcome = Literal["pass", "fail", "reference", "unverifiable", "error"]
"""`reference`: it passed, but no fast path ran. `error`: the check was not made, and is tried again."""

STORED, TABLE = "recheck.json", "recheck.md"
RIVALS: tuple[BaselineName, ...] = ("tuned", "autotune")
_BUILD_S = 900.0
"""A Run's search leaves its kernels in the compiler's cache. On another machine, one process builds all."""
_FELL_BACK = "took the reference's"
_BLIND = "An output of zeros would pass"
"""Words of two notes that the judge puts in a Verdict."""


@dataclass(frozen=True)
class Check:
    outcome: Outcome
    reason: str
    environment: Environment
    elapsed_s: float
    verdict: Verdict | None = None

    @property
    def is_blind(self) -> bool:
        return self.outcome == "pass" and _is_noted(self.verdict, _BLIND)

    def speedup_over(self, rival: str) -> Ratio | None:
        """None unless `autotune` had a member in `max-autotune` mode, without which it is misnamed."""
        is_autotuned = any("max-autotune" in label for label, counted in self.members().items() if counted)
        return (self.verdict.speedup or {}).get(rival) if self.verdict and is_autotuned else None

    def members(self) -> dict[str, bool]:
        """Each Program that was tried for a baseline, and whether it was correct and timed."""
        baselines = self.verdict.baselines.values() if self.verdict else ()
        return {label: said.endswith(" ms") for x in baselines for label, said in x.members.items()}


@dataclass(frozen=True)
class Entry:
    problem: str
    digest: str
    """Of the problem's file and `model.py`. Checks of other files are dropped."""
    time_ms: float | None
    over_tuned: float | None
    floor_ms: float | None
    bound: Bound | None
    distance: float | None
    checks: dict[str, Check] = field(default_factory=dict)
    """By `Part`."""


@dataclass(frozen=True)
class Recheck:
    geomeans: dict[str, float]
    problems: tuple[Entry, ...]


@dataclass(frozen=True)
class Subject:
    problem: Problem
    program: Program
    row: Row


Job = tuple[Part, Subject]


def read_subject(path: Path, folder: Path, listed: Row) -> Subject:
    result = read_result(folder)
    row = row_of_run(listed.problem, folder, result)
    return Subject(
        replace(read_problem(path), seed=result.seed),
        Program(read_model(folder), result.origin, listed.problem),
        row if row.floor_ms else row.with_floor(listed.floor_ms, listed.bound),
    )


def entry_of(listed: Row, subject: Subject | None, earlier: Entry | None) -> Entry:
    row = subject.row if subject else listed
    digest = Program(subject.problem.source + subject.program.source).id if subject else ""
    checks = dict(earlier.checks) if earlier and earlier.digest == digest else {}
    return Entry(
        row.problem,
        digest,
        row.time_ms,
        row.ratio_over("tuned"),
        row.floor_ms,
        row.bound,
        row.distance,
        checks,
    )


def judge(job: Job, own: JudgeSettings, machine: Machine, board: Board) -> Check | None:
    """None if it was interrupted."""
    (part, subject), began = job, time.monotonic()
    settings = replace(own, baselines=("eager", *RIVALS))
    if part == "pike":
        settings = replace(own, protocol="pike", baselines=("eager",), atol=None, rtol=None)
    board.log(f"{subject.row.problem}, {part}: started")
    try:
        # As in a search, a check that needs no time gets the shortest race, against eager alone.
        (verdict,) = verdicts_for(machine, subject.problem, settings, [subject.program], final=part != "pike")
    except Halt as halt:
        board.log(f"{subject.row.problem}, {part}: {halt}")
        return None
    except Exception as error:  # The other problems' judgements must not be lost to it.
        reason = str(error) if isinstance(error, BurnishError) else traceback.format_exc()
        return Check("error", reason, machine.environment, time.monotonic() - began)
    return Check(
        *outcome_of(verdict, subject.program), machine.environment, time.monotonic() - began, verdict
    )


def outcome_of(verdict: Verdict, program: Program) -> tuple[Outcome, str]:
    if verdict.status == "unverifiable":
        return "unverifiable", verdict.reason
    if not verdict.correct:
        return "error" if verdict.status == "timeout" else "fail", verdict.reason
    if program.origin == "reference":
        return "reference", "model.py is the reference, so it has no fast path to check."
    if _is_noted(verdict, _FELL_BACK):
        return "reference", "model.py took the reference's path, so its fast path was not checked."
    return "pass", verdict.reason


def _is_noted(verdict: Verdict | None, words: str) -> bool:
    return verdict is not None and any(words in note for note in verdict.notes)


def raced(entry: Entry) -> dict[str, Ratio]:
    """Both ratios or neither, so that their geomeans cover the same problems."""
    check = entry.checks.get("autotune")
    found: dict[str, Ratio] = {
        rival: ratio for rival in RIVALS if check and (ratio := check.speedup_over(rival))
    }
    return found if len(found) == len(RIVALS) else {}


def geomeans(entries: Sequence[Entry]) -> dict[str, float]:
    races = list(filter(None, map(raced, entries)))
    columns = {"distance": [entry.distance for entry in entries if entry.distance]}
    columns |= {f"raced_over_{rival}": [race[rival].ratio for race in races] for rival in RIVALS}
    found = {name: statistics.geometric_mean(values) for name, values in columns.items() if values}
    if any(tuned := [entry.over_tuned for entry in entries]):
        found["over_tuned"] = score(tuned).geomean
    return found


def markdown(recheck: Recheck, results: Results) -> str:
    entries, means = recheck.problems, recheck.geomeans
    pikes = [check for entry in entries if (check := entry.checks.get("pike"))]
    passes = f"{sum(check.outcome == 'pass' for check in pikes)} of {len(entries)} pass"
    header = ["problem", "time", "over tuned", "floor", "distance", "pike"]
    header += [f"same race, over {rival}" for rival in RIVALS]
    last = ["geomean", "", units.times(means.get("over_tuned")), "", units.times(means.get("distance"))]
    last += [passes if pikes else units.MISSING]
    last += [units.times(means.get(f"raced_over_{rival}")) for rival in RIVALS]
    used = dict.fromkeys(units.hardware(x.environment) for entry in entries for x in entry.checks.values())
    blocks = [
        "# Bench results, judged again",
        tables.escaped(
            f"{tables.conditions(results)} Judged again on {' and '.join(used) or 'nothing yet'}."
        ),
        "The time and the speedup beside it are the bench's, where a failure counts as 1 in the geomean. "
        f"The other geomeans cover the rows that have a figure. {tables.ON_FLOORS}",
        "`pike` is `--protocol pike` on one fresh input; `pass` means that the fast path ran and passed. "
        "The last two columns are from one new race under the bench's own check, with 95% intervals.",
        tables.markdown_table(header, [*map(_cells, entries), last]),
    ]
    if remarks := [f"- {tables.escaped(text)}" for entry in entries for text in _remarks(entry)]:
        blocks += ["## Remarks", "\n".join(remarks)]
    return "\n\n".join(blocks) + "\n"


def _cells(entry: Entry) -> list[str]:
    pike, ratios = entry.checks.get("pike"), raced(entry).values()
    return [
        entry.problem,
        units.milliseconds(entry.time_ms),
        units.times(entry.over_tuned),
        units.milliseconds(entry.floor_ms) + f" ({entry.bound})" * bool(entry.bound),
        units.times(entry.distance),
        pike.outcome + " (so would zeros)" * pike.is_blind if pike else units.MISSING,
        *([units.with_interval(x) for x in ratios] or [units.MISSING] * len(RIVALS)),
    ]


def _remarks(entry: Entry) -> Iterable[str]:
    if not entry.digest:
        yield f"{entry.problem}: its Run has no checked model.py."
    for part, check in sorted(entry.checks.items()):
        if check.outcome != "pass":
            reason = f"{STORED} says why." if check.outcome == "error" else check.reason
            yield f"{entry.problem}, {part} ({check.outcome}): {reason}"
        elif part == "autotune" and not raced(entry):
            yield f"{entry.problem}, {part}: no member in max-autotune mode counted. {STORED} says why."
        elif lost := [label for label, counted in check.members().items() if not counted]:
            yield f"{entry.problem}, {part}: the baselines went without {'; '.join(lost)}. {STORED} says why."


def read_entries(out: Path) -> dict[str, Entry]:
    try:
        stored = read_stored(Recheck, out / STORED)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{out / STORED} is damaged ({error}). Move it away to start again.") from None
    return {entry.problem: entry for entry in stored.problems} if stored else {}


def read_subjects(folder: Path, out: Path, results: Results) -> dict[str, Subject]:
    paths = {path.stem: path for path in find_problems(folder)}
    rows = [row for row in results.problems if row.status in ("improved", "unchanged")]
    if missing := [row.problem for row in rows if row.problem not in paths]:
        raise UsageError(f"{folder} has no {missing[0]}.py. Give the folder that the bench ran on.")
    return {row.problem: read_subject(paths[row.problem], out / row.problem, row) for row in rows}


def jobs_for(
    folder: Path, subjects: dict[str, Subject], names: Sequence[str], part: Part | None
) -> list[Job]:
    """What takes longest starts first: the races as they are named, then the longest searches' winners."""
    if part == "autotune" and not names:
        raise UsageError("--part autotune needs the problems to race. Name them, as in --autotune 4,9.")
    named = [path.stem for path in select(find_problems(folder), names, "--autotune")] if names else []
    if missing := [name for name in named if name not in subjects]:
        raise UsageError(f"The bench has no checked model.py for {missing[0]}. Leave it out of --autotune.")
    jobs: list[Job] = [("autotune", subjects[name]) for name in named]
    jobs += [("pike", x) for x in sorted(subjects.values(), key=lambda x: -x.row.elapsed_s)]
    return [job for job in jobs if part in (None, job[0])]


def recheck(
    folder: Path, out: Path, names: Sequence[str], part: Part | None = None, width: int | None = None
) -> bool:
    """Whether every judgement that was asked for has been made."""
    if (results := read_results(out)) is None:
        raise UsageError(f"{out} has no {RESULTS}. Give a folder that `burnish bench` wrote.")
    subjects = read_subjects(folder, out, results)
    jobs, own = jobs_for(folder, subjects, names, part), results.settings.judge
    device = "cuda" if results.environment.on_gpu else "cpu"
    own = replace(own, device=device, cluster=None, program_timeout=own.program_timeout or _BUILD_S)

    with holding(out), Machine(device) as machine, Board() as board:
        earlier = read_entries(out)
        entries = {
            row.problem: entry_of(row, subjects.get(row.problem), earlier.get(row.problem))
            for row in results.problems
        }

        def is_left(job: Job) -> bool:
            check = entries[job[1].row.problem].checks.get(job[0])
            return check is None or check.outcome == "error"

        def save() -> None:
            found = Recheck(geomeans(rows := tuple(entries.values())), rows)
            text = strict_json.dumps(found, indent=2) + "\n"
            disk.write_atomically({out / STORED: text, out / TABLE: markdown(found, results)})

        def record(job: Job, check: Check | None) -> None:
            if check:
                entry = entries[job[1].row.problem]
                entry.checks[job[0]] = check
                save()
                ratios = raced(entry).items() if job[0] == "autotune" else ()
                said = ", ".join(f"{units.times(x.ratio)} {rival}" for rival, x in ratios) or check.reason
                took = units.duration(check.elapsed_s)
                board.log(f"{entry.problem}, {job[0]}: {check.outcome} in {took}. {said}")

        save()
        todo = list(filter(is_left, jobs))
        board.log(f"{len(todo)} to judge, {len(jobs) - len(todo)} kept")
        if todo:
            board.log(f"On {units.hardware(machine.environment)}, up to {width or machine.width} at a time")
            run_all(todo, lambda job: judge(job, own, machine, board), record, machine, width)
        return not any(map(is_left, jobs))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="The suite.")
    parser.add_argument("out", type=Path, metavar="DIR", help="What `burnish bench` wrote for it.")
    parser.add_argument(
        "--autotune", default="", metavar="NAMES", help="Stems or leading numbers, with commas."
    )
    parser.add_argument("--part", choices=("pike", "autotune"), help="Do only this one.")
    parser.add_argument("--width", type=int, metavar="N", help="Problems at a time. Default: as in a bench.")
    given = parser.parse_args(arguments)
    if given.width is not None and given.width < 1:
        parser.error(f"--width must be 1 or more, not {given.width}")
    names = [name.strip() for name in given.autotune.split(",") if name.strip()]
    try:
        return 0 if recheck(given.folder, given.out, names, given.part, given.width) else 3
    except BurnishError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
