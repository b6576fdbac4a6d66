"""When a Run writes its report, and what it measures for it."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from burnish.api.additions import Additions
from burnish.api.config import settings_from
from burnish.api.optimize import optimize, resume
from burnish.api.report import write_report
from burnish.api.session_desk import Desk
from burnish.cli import app
from burnish.core.errors import Crowded
from burnish.core.problem import Problem
from burnish.core.query import Query
from burnish.places.station import Station
from burnish.runs.run import REPORT, Run, read_model, read_result
from burnish.workers.machine import Machine
from burnish.workers.worker import Worker
from tests.api.reported import assert_profiled, survey_of
from tests.api.scripted import FAST, MANY_OPS, PROBLEM, SLOW, Scripted
from tests.browser import PHONE
from tests.report.made_up import searched
from tests.sources import problem_source


@pytest.fixture
def finish(tmp_path, cpu):
    """Runs a Problem whose winner is given."""

    def run(program=FAST, problem=PROBLEM, machine=cpu, device="cpu", **budget):
        (tmp_path / "problem.py").write_text(problem)
        (tmp_path / "given.py").write_text(program)
        chosen = {"judge": {"device": device, "baselines": ["eager"]}, "search": {"rules": False}}
        settings, given = settings_from(chosen | {"budget": budget}), Additions((), tmp_path / "given.py")
        return optimize(tmp_path / "problem.py", tmp_path / "run", settings, additions=given, machine=machine)

    return run


def report_in(tmp_path):
    return (tmp_path / "run" / REPORT).read_text()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_finished_run_is_profiled_once_with_the_machine_to_itself(
    finish, tmp_path, device, request, monkeypatch, browse
):
    machine, call, awake = request.getfixturevalue(device), Worker.call, []

    def watched(worker, method, **arguments):
        if method == "trace":
            others = {other for crew in machine.crews for other in crew.workers} - {worker}
            awake.append((len(others) > 0, [other for other in others if not other._ward.paused]))
        return call(worker, method, **arguments)

    monkeypatch.setattr(Worker, "call", watched)
    assert finish(problem=MANY_OPS, machine=machine, device=device).status == "improved"
    assert_profiled(run := tmp_path / "run")
    survey = survey_of(run)
    before, after = (sum(row.count for row in one.kernels) for one in (survey.before, survey.after))
    assert before > 128 > after and survey.work.operations == 64 * 2 * 12 * 24 * 8

    (run / REPORT).unlink()
    summary = CliRunner().invoke(app, ["resume", str(run)]).stdout
    assert str(run / REPORT) in summary
    assert resume(run, {"budget": {"max_queries": 7}}, machine=machine).status == "improved"
    assert awake == [(True, [])] * 2 and survey_of(run) == survey
    tab = browse(run / REPORT, PHONE)
    assert (tab.count("#kernels svg"), tab.overflow()) == (4, 0)
    assert tab.page.locator("#kernels svg").get_by_text("outside ops").count() == 2 * (device == "cpu")


def test_where_nothing_wins_only_the_reference_is_traced(finish, tmp_path):
    assert finish(SLOW).status == "unchanged"
    survey = survey_of(tmp_path / "run")
    assert survey.before and survey.peaks and (survey.after, survey.missing) == (None, ())
    assert "The reference:" in report_in(tmp_path)


@pytest.mark.parametrize(
    ("error", "reason"), [(RuntimeError("no CUPTI"), "no CUPTI"), (Crowded("full"), "out of memory")]
)
def test_a_failure_in_profiling_only_leaves_its_reason(finish, tmp_path, monkeypatch, error, reason):
    def fail(_):
        raise error

    monkeypatch.setattr(Station, "gauge", fail)
    assert finish().status == read_result(tmp_path / "run").status == "improved"
    assert reason in report_in(tmp_path) and "model.py, after" in report_in(tmp_path)


def test_the_time_cap_ends_the_profile_and_not_the_run(finish, tmp_path, monkeypatch):
    def endless(station, _):
        station._crew.queued_s -= 1000  # Its clock jumps past the cap.
        assert station._crew.cancelled.wait(60)

    monkeypatch.setattr(Station, "trace_alone", endless)
    assert finish(max_time=900).status == "improved"
    assert "The time cap was reached." in report_in(tmp_path)


def test_ctrl_c_while_profiling_keeps_the_outcome(finish, tmp_path, monkeypatch):
    def interrupted(station, _):
        os.kill(os.getpid(), signal.SIGINT)
        assert station._crew.cancelled.wait(60)

    monkeypatch.setattr(Station, "trace_alone", interrupted)
    assert finish().status == read_result(tmp_path / "run").status == "improved"
    assert "The Run holds no profile." in report_in(tmp_path)


def test_an_unverifiable_run_has_a_report_with_its_defects(finish, tmp_path):
    assert finish(problem=problem_source("return torch.rand_like(x)")).status == "unverifiable"
    page = report_in(tmp_path)
    assert "randomness" in page and 'id="speed"' not in page


def test_a_fault_in_the_report_neither_fails_the_run_nor_leaves_an_old_page(tmp_path, monkeypatch, caplog):
    folder = searched(tmp_path / "run")
    monkeypatch.setattr("burnish.report.html.run_page.SECTIONS", [lambda _: 1 / 0])
    assert resume(folder, {}).status == "improved"
    assert "ZeroDivisionError" in caplog.text and f"burnish report {folder}" in caplog.text
    assert not (folder / REPORT).exists()


def test_a_run_that_waits_for_replies_leaves_no_stale_report(tmp_path, cpu):
    llm = Scripted(tmp_path)
    assert optimize(llm.problem, llm.run, llm.settings("files"), machine=cpu).status == "waiting"
    assert not (llm.run / REPORT).exists()
    assert "pikeb-ideas" in write_report(llm.run).read_text()
    (llm.run / "exchange/pikeb-ideas.reply.md").write_text(llm.replies["brainstormer"])
    assert resume(llm.run, {}, machine=cpu).status == "waiting"
    assert not (llm.run / REPORT).exists()


def test_a_verdict_in_a_session_removes_the_report(tmp_path, cpu):
    with (
        Run.create(
            tmp_path, Problem("wasteful", PROBLEM), settings_from({"judge": {"baselines": ["eager"]}})
        ) as run,
        Desk(run, cpu, lambda _: None) as desk,
    ):
        path = write_report(tmp_path)
        desk.listing()
        assert path.exists()
        desk.submit(FAST, None)
        assert not path.exists()


def test_the_command_works_while_the_run_is_held_and_starts_no_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "launch", None)
    with Run.open(searched(tmp_path / "run")) as run:
        run.save(replace(read_result(run.folder), reason="Newer words."), read_model(run.folder))
        run.journal.record_call(Query("still-in-the-log", "planner", "A prompt."), "provider", None)
        done = CliRunner().invoke(app, ["report", str(run.folder), "--json"])
    assert (done.exit_code, json.loads(done.stdout)) == (0, {"report": str(run.folder / REPORT)})
    assert "Newer words." in report_in(tmp_path) and "still-in-the-log" in report_in(tmp_path)


def test_the_command_names_what_is_wrong_with_a_folder(tmp_path):
    (searched(tmp_path / "run") / "journal.db").write_text("not SQLite" * 100)
    for folder, cause in {"absent": "does not exist", ".": "is not a Run", "run": "is damaged"}.items():
        done = CliRunner().invoke(app, ["report", str(tmp_path / folder)])
        assert done.exit_code == 2 and cause in done.stderr


def test_without_matplotlib_or_torch_the_tables_remain(tmp_path):
    code = "import sys; sys.modules.update(matplotlib=None, torch=None); from burnish.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "report", searched(tmp_path / "run")], check=True)
    page = report_in(tmp_path)
    assert "<svg" not in page and page.count("pip install matplotlib") == 1
    assert all(text in page for text in ("4.50 to 5.50", "kernel_9", "4.0e-06", "best speedup"))
