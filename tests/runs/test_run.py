import json
import math
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest

from burnish.core.errors import BurnishError, UsageError
from burnish.core.problem import Problem
from burnish.core.result import FORMAT, Result
from burnish.core.settings import Budget, Settings
from burnish.core.verdict import OutputError, Ratio, Verdict
from burnish.runs.run import Run, read_model, read_result

PROBLEM = Problem("tiny", "class Model: ...\n", seed=3)
SETTINGS = Settings(budget=Budget(max_queries=7))
RESULT = Result("tiny", "improved", "Faster.", speedup={"eager": Ratio(2.0, 1.9, 2.1)})
PRELUDE = """
import os, resource, signal, sys
from pathlib import Path
from burnish.core.errors import BurnishError
from burnish.core.problem import Problem
from burnish.core.result import Result
from burnish.core.settings import Settings
from burnish.runs.run import Run
folder = Path(sys.argv[1])
"""


def child(script, *args):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    with Run.create(tmp_path / "runs" / "one", PROBLEM, SETTINGS) as run:
        run.save(RESULT, "# best\r\n")
    return run.folder


def test_a_moved_run_opens(folder, tmp_path):
    assert not any(str(tmp_path).encode() in data for data in contents(folder).values())
    moved = shutil.move(folder, tmp_path / "elsewhere?#%")
    with Run.open(moved) as run:
        assert (run.journal.problem, run.journal.settings) == (PROBLEM, SETTINGS)
    assert (read_result(moved), read_model(moved)) == (RESULT, "# best\r\n")


def test_a_run_is_not_overwritten(folder):
    before = contents(folder)
    with pytest.raises(UsageError, match=r"occupied.*burnish resume.*-o"):
        Run.create(folder, PROBLEM, SETTINGS)
    assert contents(folder) == before


@pytest.mark.parametrize("target", [".", "notes.txt", "notes.txt/run"])
def test_other_files_are_left_alone(tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"occupied.*-o"):
        Run.create(tmp_path / target, PROBLEM, SETTINGS)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_checking_and_failing_to_open_write_nothing(tmp_path):
    Run.check_free(tmp_path / "new")
    for read in (Run.open, read_result, read_model):
        with pytest.raises(UsageError, match="does not exist"):
            read(tmp_path / "new")
        with pytest.raises(UsageError, match="not a Run"):
            read(tmp_path)
    assert contents(tmp_path) == {}


def test_an_unfinished_run_points_to_resume(tmp_path):
    with Run.create(tmp_path, PROBLEM, SETTINGS), pytest.raises(UsageError, match="burnish resume"):
        read_result(tmp_path)


def test_one_holder_at_a_time_and_any_number_of_readers(folder):
    with Run.open(folder):
        with pytest.raises(UsageError, match="in use"):
            Run.open(folder)
        assert read_result(folder) == RESULT
    Run.open(folder).close()


def test_a_kill_frees_the_lock_and_loses_no_write(folder):
    script = """
        run = Run.open(folder)
        run.journal.set_note("last", [1])
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert child(script, folder).returncode == -signal.SIGKILL
    with Run.open(folder) as run:
        assert run.journal.note("last") == [1]


def test_a_kill_at_any_step_of_creation_leaves_a_run_or_a_free_folder(tmp_path):
    script = """
        def create(folder, steps):
            def count(frame, event, arg):
                nonlocal steps
                steps -= event == "line" and "burnish/runs/" in frame.f_code.co_filename
                if steps == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return None if frame.f_code.co_filename.endswith("strict_json.py") else count
            sys.settrace(count)
            Run.create(folder, Problem("tiny", ""), Settings())
            os._exit(0)

        for steps in range(1, 1000):
            if (pid := os.fork()) == 0:
                create(folder / str(steps), steps)
            if os.waitpid(pid, 0)[1] == 0:
                break
        print(steps)
    """
    folders = [tmp_path / str(step) for step in range(1, int(child(script, tmp_path).stdout))]
    assert {Run.exists(folder) for folder in folders} == {False, True}
    for folder in folders:
        with Run.open(folder) if Run.exists(folder) else Run.create(folder, PROBLEM, SETTINGS) as run:
            assert run.journal.problem.name == "tiny"


def test_a_full_disk_is_a_message_and_loses_nothing(folder):
    script = """
        run = Run.open(folder)
        run.journal.set_note("kept", 1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        big = "x" * 1_000_000
        result = Result("", "stopped", big)
        for write in (lambda: run.journal.set_note("big", big), lambda: run.save(result, "")):
            try:
                write()
            except BurnishError as error:
                print(error)
    """
    assert child(script, folder).stdout.count("Cannot write") == 2
    assert (read_result(folder), read_model(folder)) == (RESULT, "# best\r\n")
    with Run.open(folder) as run:
        assert (run.journal.note("kept"), run.journal.note("big")) == (1, None)


def test_a_folder_that_cannot_be_made_is_a_message(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone")
    with pytest.raises(BurnishError, match="Cannot write"):
        Run.create(tmp_path / "link" / "run", PROBLEM, SETTINGS)


def test_a_large_journal_is_found_damaged_before_anything_is_added(folder, monkeypatch):
    with Run.open(folder) as run:
        run.journal.set_note("long", "x" * 100_000)
    with (folder / "journal.db").open("r+b") as file:
        file.seek(-50_000, os.SEEK_END)
        file.write(b"\xff" * 10_000)
    monkeypatch.setattr("burnish.runs.journal._SCANNED_AT_ONCE_BYTES", 0)
    with Run.open(folder) as run, pytest.raises(UsageError, match="damaged"):
        run.journal.record_judged("key", [])


@pytest.mark.parametrize("keep", [0, 50, 9000])
def test_a_truncated_journal_is_reported(folder, keep):
    os.truncate(folder / "journal.db", keep)
    with pytest.raises(UsageError, match="damaged"):
        Run.open(folder)


@pytest.mark.parametrize("text", [b"", b"[]", b"{}", b'{"problem": 1}', b"\xff"])
def test_a_damaged_result_is_reported(folder, text):
    (folder / "result.json").write_bytes(text)
    with pytest.raises(UsageError, match="damaged"):
        read_result(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    with closing(sqlite3.connect(folder / "journal.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    (folder / "result.json").write_text(json.dumps({"format": FORMAT + 1, "novelty": True}))
    for read in (Run.open, read_result):
        with pytest.raises(UsageError, match="Upgrade"):
            read(folder)


def test_an_error_that_is_not_finite_is_stored_as_strict_json(folder):
    errors = tuple(OutputError("0", "given", "norm", error, 1.0) for error in (math.nan, math.inf))
    with Run.open(folder) as run:
        run.save(Result("tiny", "unchanged", "", verdict=Verdict("wrong", "", errors=errors)), "")
    json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)
    assert [error.error for error in read_result(folder).verdict.errors] == [math.inf, math.inf]
