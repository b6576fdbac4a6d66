"""Hints, edits and summaries that reach a Run at a resume."""

import pytest

from burnish.api.additions import Additions
from burnish.api.config import settings_from
from burnish.api.optimize import optimize, resume
from burnish.runs.run import Run
from tests.api.scripted import FAST, PROBLEM

EDIT = "class ModelNew(Model):\n    def forward(self, x):\n        return self.linear(x).tanh()  # mine\n"


@pytest.fixture
def begin(cpu, tmp_path):
    (problem := tmp_path / "wasteful.py").write_text(PROBLEM)
    (tmp_path / "edit.py").write_text(EDIT)

    def run(strategy, queries, spec=None):
        (reply := tmp_path / "reply.md").write_text(f"```python\n{FAST}```\n")
        given = {
            "judge": {"device": "cpu", "baselines": ["eager"]},
            "search": {"rules": False, "strategy": strategy},
            "llm": {"spec": spec or f"command:cat {reply}"},
            "pike": {"candidates": 1, "brainstorm": False},
            "feedback": {"profiler": "off"},
            "budget": {"max_queries": queries},
        }
        return optimize(problem, tmp_path / "run", settings_from(given), machine=cpu)

    return run


def prompts(folder):
    with Run.open(folder / "run") as run:
        return {query.id: query.prompt for query in run.journal.queries()}


@pytest.mark.parametrize("strategy", ["pike-b", "pike-o", "stitch"])
def test_the_next_queries_after_an_ended_search_see_an_edit_and_its_hint(strategy, begin, cpu, tmp_path):
    spent = begin(strategy, 20 if strategy == "stitch" else 1).queries
    before, more = prompts(tmp_path), {"budget": {"max_queries": spent + (4 if strategy == "stitch" else 1)}}
    resume(tmp_path / "run", more, machine=cpu, additions=Additions(("Mind the gap.",), tmp_path / "edit.py"))
    new = [prompt for query, prompt in prompts(tmp_path).items() if query not in before]
    assert any(
        "# mine" in prompt and "Mind the gap." in prompt and "NameError" not in prompt for prompt in new
    )


def test_a_hint_that_no_agent_saw_is_named(begin, cpu, tmp_path):
    begin("pike-b", 1)
    result = resume(tmp_path / "run", {}, machine=cpu, additions=Additions(("Too late.",)))
    assert "No agent has seen the hint 'Too late.'" in result.reason


def test_a_waiting_prompt_takes_a_hint_and_buys_no_summary(begin, cpu, tmp_path):
    assert begin("pike-b", 1, "files").status == "waiting"
    summarised = {"feedback": {"notes": "summary"}}
    result = resume(tmp_path / "run", summarised, machine=cpu, additions=Additions(("Mind the gap.",)))
    assert (result.status, result.queries) == ("waiting", 1)
    (prompt,) = prompts(tmp_path).values()
    assert "Mind the gap." in prompt
    assert prompt == (tmp_path / "run/exchange/pikeb-r01-c01.prompt.md").read_text()
