"""Runs that earlier versions wrote must always open. Add to `stored/`; never rewrite what is there."""

import shutil
from pathlib import Path

import pytest

from burnish.core.program import Program
from burnish.core.result import FORMAT
from burnish.runs.run import Run, read_model, read_result

STORED = sorted(path.parent for path in (Path(__file__).parent / "stored").glob("*/journal.db"))


def test_the_current_format_has_a_stored_run():
    assert FORMAT in {read_result(folder).format for folder in STORED}


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_run_opens(folder, tmp_path):
    result = read_result(folder)
    assert Program(read_model(folder)).id == result.program
    with Run.open(shutil.copytree(folder, tmp_path / "copy")) as run:
        assert run.journal.problem.name == result.problem
        assert len(run.journal.calls()) == result.queries
        assert {call.query for call in run.journal.calls()} <= {query.id for query in run.journal.queries()}
        assert any(judged.verdict.correct for judged in run.journal.all_judged())
