"""A PIKE-O search on a CPU, whose four replies a Claude model wrote from the prompts alone."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from burnish.api.lab import RunLab
from burnish.api.optimize import optimize, resume
from burnish.runs.run import Run, read_result
from burnish.workers.machine import Machine

RECORDED = Path(__file__).parents[1] / "runs" / "stored" / "format-4-real"
_REMEMBERING_COMPILER = """#!/bin/sh
case " $* " in *" -c "*) ;; *) exec {compiler} "$@" ;; esac
for word; do case $word in *.cpp) source=$word ;; *.o) object=$word ;; esac; done
kept={objects}/$({{ echo "$*" | sed "s|$source||"; cat "$source"; }} | sha256sum | cut -c 1-64)
[ -e "$kept" ] && exec cp "$kept" "$object"
{compiler} "$@" && cp "$object" "$kept.$$" && mv "$kept.$$" "$kept"
"""


@pytest.fixture
def compiling_once(tmp_path, monkeypatch):
    """A Machine that compiles the same source with the same flags once, though several workers build it."""
    for name in ("bin", "objects"):
        (tmp_path / name).mkdir()
    places = {"compiler": shutil.which("c++"), "objects": tmp_path / "objects"}
    script = _REMEMBERING_COMPILER.format_map({name: shlex.quote(str(x)) for name, x in places.items()})
    (compiler := tmp_path / "bin" / "c++").write_text(script)
    compiler.chmod(0o755)
    monkeypatch.setenv("PATH", str(compiler.parent), prepend=os.pathsep)
    monkeypatch.setenv("BURNISH_ALLOW_WRITE", str(tmp_path / "objects"))
    with Machine("cpu") as machine:
        yield machine


@pytest.fixture
def recorded(tmp_path):
    return shutil.copytree(RECORDED, tmp_path / "recorded")


def outcomes(folder):
    with Run.open(folder) as run:
        judged = run.journal.all_judged(lambda key: key.startswith("agent/"))
    return {item.program.query: (item.program.id, item.verdict.status) for item in judged}


def test_it_replays_from_its_journal_with_no_model_and_no_judge(cpu, recorded, monkeypatch):
    before = read_result(recorded)
    monkeypatch.setattr(RunLab, "open_judge", lambda _: pytest.fail("the judge was started"))
    result = resume(recorded, {"budget": {"max_time": 1e6}}, machine=cpu)
    assert not (recorded / "exchange").exists()
    assert (result.status, result.queries, result.verdict) == ("improved", 4, before.verdict)
    assert result.step_metrics == before.step_metrics and result.step_metrics.candidates == 4


def test_its_replies_give_the_same_programs_and_verdicts_in_a_new_run(compiling_once, recorded, tmp_path):
    with Run.open(recorded) as run:
        replies = {call.query: call.reply.text for call in run.journal.calls()}
        source, settings = run.journal.problem.source, run.journal.settings
    (problem := tmp_path / "distances.py").write_text(source)

    result = optimize(problem, folder := tmp_path / "new", settings, machine=compiling_once)
    for query, text in replies.items():
        (folder / "exchange" / f"{query}.reply.md").write_text(text)
    assert result.status == "waiting"
    result = resume(folder, {}, machine=compiling_once)

    assert (result.status, result.origin, result.queries) == ("improved", "agent", 4)
    assert outcomes(folder) == outcomes(recorded)
