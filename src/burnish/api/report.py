"""Writes a Run's `report.html`."""

import contextlib
import dataclasses
import logging
import shlex
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.core.result import Result
from burnish.report.html.record import WHOLE, Record
from burnish.runs import disk
from burnish.runs.journal import Journal
from burnish.runs.run import MODEL, REPORT, RESULT, Run, copy_of_journal, read_model, read_result
from burnish.search.metrics import step_metrics

_TRIES = 3
_log = logging.getLogger("burnish")


def write_report(folder: Path) -> Path:
    """From a copy of the journal, since another process may hold the Run."""
    for tries_left in reversed(range(_TRIES)):
        try:
            result = _result_in(folder)
            with copy_of_journal(folder) as journal:
                _write(folder, journal, result)
            if _result_in(folder) == result:  # Or the holder has moved on, and this page is already stale.
                break
        except UsageError:  # A copy that the holder's write has torn looks damaged.
            if not tries_left:
                raise
    return folder / REPORT


def leave_report(
    run: Run, result: Result, turn: contextlib.AbstractContextManager[object] | None = None
) -> None:
    """Within `turn`, at the end of a sitting. Its outcome is saved, and no fault here may take that away."""
    try:
        with turn or contextlib.nullcontext():
            _write(run.folder, run.journal, result)
    except (Exception, KeyboardInterrupt) as error:
        cause = "interrupted" if isinstance(error, KeyboardInterrupt) else f"{type(error).__name__}: {error}"
        command = f"burnish report {shlex.quote(str(run.folder))}"
        _log.warning("The Run is saved, but its report is not (%s). Try `%s`.", cause, command)


def _result_in(folder: Path) -> Result | None:
    return read_result(folder) if (folder / RESULT).exists() else None


def _write(folder: Path, journal: Journal, result: Result | None) -> None:
    from burnish.report.html.run_page import run_page  # A resume that only waits does not load it.

    result = result or Result(journal.problem.name, "stopped", "", precision=journal.settings.judge.precision)
    record = Record(folder, journal, result, read_model(folder) if (folder / MODEL).exists() else "")
    if record.calls and not (result.step_metrics and record.is_finished):
        whole = record.judged.get(WHOLE, [])
        metrics = step_metrics(journal.all_judged(), record.calls, journal.problem.source, whole)
        record.result = dataclasses.replace(result, step_metrics=metrics)
    disk.write_atomically({folder / REPORT: run_page(record)})
