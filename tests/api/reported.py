"""What a Run has measured for its report."""

from burnish.core.plain import from_plain
from burnish.core.profile import Survey
from burnish.core.program import Program
from burnish.runs.run import REPORT, copy_of_journal, read_model


def survey_of(run):
    winner = Program(read_model(run).partition("\n\n")[2])
    with copy_of_journal(run) as journal:
        return from_plain(Survey, journal.note(Survey.key(winner.id)))


def assert_profiled(run):
    survey, page = survey_of(run), (run / REPORT).read_text()
    assert survey.missing == ()
    assert survey.before.kernels and survey.after and survey.work.least_bytes and survey.peaks.bytes_per_s
    assert all(
        text in page for text in ("The floor for one call", "The reference, before", "model.py, after")
    )
