"""A problem's floor, from the profile that its Run took for its report."""

from pathlib import Path

from burnish.core.errors import UsageError
from burnish.core.plain import PlainError
from burnish.core.profile import Roofline, Survey
from burnish.core.result import Result
from burnish.report.html.record import Record
from burnish.runs.run import copy_of_journal, read_model
from burnish.studies.results import Row


def row_of_run(problem: str, folder: Path, result: Result) -> Row:
    """Measures nothing. `result` is that of the Run in `folder`."""
    row = Row.of(problem, result)
    survey = _survey(folder, result) if row.finished and row.time_ms else None
    if not (row.time_ms and survey and survey.work and survey.peaks):
        return row
    roofline = Roofline.of(survey.work, survey.peaks, row.time_ms)
    return row.with_floor(roofline.floor_ms, roofline.bound)


def _survey(folder: Path, result: Result) -> Survey | None:
    """One that is absent or damaged costs only the floor."""
    try:
        with copy_of_journal(folder) as journal:
            return Record(folder, journal, result, read_model(folder)).survey
    except (UsageError, PlainError):
        return None
