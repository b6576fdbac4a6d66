"""A PIKE-O search on a CPU, whose four replies a Claude model wrote from the prompts alone."""

import shutil
from pathlib import Path

import pytest

from burnish.api.lab import RunLab
from burnish.api.optimize import optimize, resume
from burnish.runs.run import Run, read_result

RECORDED = Path(__file__).parents[1] / "runs" / "stored" / "format-4-real"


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


def test_its_replies_give_the_same_programs_and_verdicts_in_a_new_run(cpu, recorded, tmp_path):
    with Run.open(recorded) as run:
        replies = {call.query: call.reply.text for call in run.journal.calls()}
        source, settings = run.journal.problem.source, run.journal.settings
    (problem := tmp_path / "distances.py").write_text(source)

    result = optimize(problem, folder := tmp_path / "new", settings, machine=cpu)
    for query, text in replies.items():
        (folder / "exchange" / f"{query}.reply.md").write_text(text)
    assert result.status == "waiting"
    result = resume(folder, {}, machine=cpu)

    assert (result.status, result.origin, result.queries) == ("improved", "agent", 4)
    assert outcomes(folder) == outcomes(recorded)
