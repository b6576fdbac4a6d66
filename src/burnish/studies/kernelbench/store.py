"""The output folder: a file for each finding, and the summaries that are made from them."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.core.plain import from_plain
from burnish.core.problem import Environment, Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings, SearchSettings, Settings
from burnish.runs import disk, strict_json
from burnish.studies.folder import (
    ELSEWHERE,
    RESULTS,
    TABLE,
    comparable,
    read_stored,
    require_alike,
    require_no_comparison,
)
from burnish.studies.kernelbench.export import eval_results, is_ours
from burnish.studies.kernelbench.findings import Finding
from burnish.studies.kernelbench.results import Evaluation
from burnish.studies.kernelbench.tables import markdown

EVAL_RESULTS = "eval_results.json"
_RECORDS = "verdicts"
_NOT_IN_NAMES = ("feedback.policy",)
"""Settings that the records of format 5 lack. In the digest they would have every sample judged again."""


@dataclass(frozen=True)
class Record:
    finding: Finding
    environment: Environment
    program_timeout: float | None


class Store:
    """Records are named by what was judged, so an edit loses none, and undoing it finds the old one."""

    def __init__(self, out: Path, settings: JudgeSettings, seed: int, environment: Environment) -> None:
        self._out, self.settings = out, settings
        now = _lasting(settings, seed)
        conditions = comparable(now, environment).items()
        self._conditions = {key: value for key, value in conditions if not key.startswith(_NOT_IN_NAMES)}
        self.listed: dict[tuple[int | None, str], str | None] = {}
        """By level and name, each problem that an earlier command selected, with its error."""
        if earlier := _read_evaluation(out):
            self.listed = {(row.level, row.problem): row.error for row in earlier.problems}
            used = (x.environment for row in earlier.problems for x in row.samples if x.environment)
            if on := next(used, None):  # With nothing judged yet, a mistaken flag binds nobody.
                require_alike(out, _lasting(earlier.settings, earlier.seed), on, now, environment)

    def find(self, problem: Problem, program: Program) -> Record | None:
        """A damaged record is none, and so is a failure that another deadline or a new tool could mend."""
        try:
            record = from_plain(Record, strict_json.loads(self._path(problem, program).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        if record.finding.lacks_toolchain:
            return None
        verdicts = (record.finding.verdict, *record.finding.papers.values())
        timed_out = any(verdict.status == "timeout" for verdict in verdicts)
        return None if timed_out and record.program_timeout != self.settings.program_timeout else record

    def keep(self, problem: Problem, program: Program, record: Record) -> None:
        path = self._path(problem, program)
        with disk.writing(path.parent):
            path.parent.mkdir(exist_ok=True)
        disk.write_atomically({path: strict_json.dumps(record)})

    def _path(self, problem: Problem, program: Program) -> Path:
        judged = json.dumps([problem.source, program.source, self._conditions], sort_keys=True)
        digest = hashlib.sha256(judged.encode()).hexdigest()[:16]
        return self._out / _RECORDS / f"{Path(program.label).stem[:100]}.{digest}.json"


def require_free(out: Path, levels: set[int | None]) -> None:
    """Raises if a file that the bench would write is somebody else's. Writes nothing."""
    require_no_comparison(out)
    if _read_evaluation(out) is None:
        _require_absent([out / TABLE])
    _require_absent(path for path in _exports(out, levels).values() if not _is_our_export(path))


def _read_evaluation(out: Path) -> Evaluation | None:
    path = out / RESULTS
    try:
        return read_stored(Evaluation, path)
    except OSError as error:
        raise UsageError(f"Cannot use {out}: {error.strerror}. Please {ELSEWHERE}") from None
    except (ValueError, TypeError):
        raise UsageError(
            f"{path} was not written by bench --programs, or is damaged. Move it away, or {ELSEWHERE}"
        ) from None


def write_evaluation(out: Path, levels: set[int | None], results: Evaluation) -> None:
    paths = _exports(out, levels)
    # KernelBench may have written there since the start.
    _require_absent(path for path in paths.values() if not _is_our_export(path))
    texts = {out / RESULTS: strict_json.dumps(results, indent=2) + "\n", out / TABLE: markdown(results)}
    for level, path in paths.items():
        rows = [row for row in results.problems if row.level == level]
        if entries := eval_results(rows, results.settings.protocol):
            texts[path] = strict_json.dumps(entries, indent=4) + "\n"
            with disk.writing(path.parent):
                path.parent.mkdir(exist_ok=True)
    earlier = [out / EVAL_RESULTS, *out.glob(f"level*/{EVAL_RESULTS}")]
    disk.write_atomically(texts)
    for path in earlier:
        if path not in texts and _is_our_export(path):
            with disk.writing(path):
                path.unlink()


def _exports(out: Path, levels: set[int | None]) -> dict[int | None, Path]:
    """The format has no place for a level, so several get a folder each."""
    return {level: (out if len(levels) == 1 else out / f"level{level}") / EVAL_RESULTS for level in levels}


def _is_our_export(path: Path) -> bool:
    try:
        return is_ours(path.read_bytes())
    except OSError:
        return False


def _require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(
                f"{path} holds what Burnish did not write, and is left as it is. Move it away, or {ELSEWHERE}"
            )


def _lasting(settings: JudgeSettings, seed: int) -> Settings:
    """What may not change between two sittings. The deadline may."""
    return Settings(dataclasses.replace(settings, program_timeout=None), SearchSettings(seed=seed))
