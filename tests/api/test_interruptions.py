"""Kills and Ctrl-C, sent to the real command."""

import signal
import subprocess

import psutil

from burnish.api.optimize import resume
from burnish.core.program import Program
from burnish.runs.run import Run, read_model, read_result
from tests.api.scripted import Scripted, burnish, command
from tests.processes import is_gone, wait_until


def interrupted(llm, arguments, number, when):
    """Sends the signal once `when(what the command has printed)` holds. Returns its exit code and output."""
    log = llm.folder / "log"
    with log.open("w") as output:
        driver = subprocess.Popen(command(*arguments), stdout=output, stderr=output)
    try:
        wait_until(lambda: driver.poll() is not None or when(log.read_text()))
        assert driver.returncode is None, log.read_text()
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(number)
        driver.wait(timeout=180)
    finally:
        driver.kill()
        for hold in llm.folder.glob("hold-*"):
            hold.unlink()
    wait_until(lambda: all(map(is_gone, family)))
    return driver.returncode, log.read_text()


def test_after_kills_at_every_stage_resume_finishes_and_repeats_no_answered_query(cpu, tmp_path):
    llm = Scripted(tmp_path)
    moments = [
        (None, lambda _: Run.exists(llm.run)),
        ("brainstormer", lambda _: llm.asked),
        ("fixer", lambda _: any("fix" in query for query in llm.asked)),
        (None, lambda printed: "final judgement" in printed),
    ]
    arguments, marks = llm.optimize_arguments(max_queries=12), []
    for role, when in moments:
        if role:
            llm.hold(role)
        assert interrupted(llm, arguments, signal.SIGKILL, when)[0] == -signal.SIGKILL
        with Run.open(llm.run) as run:
            marks.append((len(llm.asked), {call.query for call in run.journal.calls() if call.reply}))
        arguments = ["resume", llm.run]

    result = resume(llm.run, {}, machine=cpu)
    assert (result.status, result.origin, result.queries) == ("improved", "agent", 12)
    assert result.program == Program(read_model(llm.run)).id
    assert len(llm.asked) <= 12 and marks[2][1]
    for asked_by_then, answered in marks:
        assert not answered & set(llm.asked[asked_by_then:])


def test_ctrl_c_stops_a_run_that_then_resumes_under_the_same_contract(cpu, tmp_path):
    llm = Scripted(tmp_path)
    llm.hold("optimizer")
    code, printed = interrupted(
        llm, llm.optimize_arguments(max_queries=8), signal.SIGINT, lambda _: len(llm.asked) == 3
    )
    assert (code, read_result(llm.run).status) == (3, "stopped")
    assert "Traceback" not in printed and "burnish resume" in printed

    refused = burnish("resume", llm.run, "--precision", "bf16")
    assert refused.returncode == 2 and "cannot change judge.precision" in refused.stderr
    result = resume(llm.run, {}, machine=cpu)
    assert (result.status, result.precision) == ("improved", "native")


def test_ctrl_c_stops_a_check_of_a_program_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setenv("BURNISH_ALLOW_WRITE", str(tmp_path))
    llm, started = Scripted(tmp_path), tmp_path / "started"
    (tmp_path / "hang.py").write_text(f"open({str(started)!r}, 'w').close()\nwhile True: pass\n")
    arguments = ["check", llm.problem, tmp_path / "hang.py", "--device", "cpu"]
    code, printed = interrupted(llm, arguments, signal.SIGINT, lambda _: started.exists())
    assert code == 3 and "Traceback" not in printed
