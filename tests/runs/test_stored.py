"""Runs that earlier versions wrote must always open. Add to `stored/`; never rewrite what is there."""

import shutil
import sqlite3
from contextlib import closing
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


def formats(folder):
    with closing(sqlite3.connect(folder / "journal.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], read_result(folder).format


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_reading_keeps_the_format_and_writing_raises_it(folder, tmp_path):
    result, copy = read_result(folder), shutil.copytree(folder, tmp_path / "copy")
    with Run.open(copy) as run:
        judged = run.journal.all_judged()
    assert formats(copy) == (result.format, result.format)
    with Run.open(copy) as run:
        run.journal.set_settings(run.journal.settings)
        run.save(result, read_model(copy))
    assert formats(copy) == (FORMAT, FORMAT)
    with Run.open(copy) as run:
        assert run.journal.all_judged() == judged
