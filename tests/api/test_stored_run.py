"""Real stored Runs. That of format 1 has the rules, then three model-written replies."""

import shutil
from pathlib import Path

import pytest
import torch

import burnish
from burnish.api.optimize import resume
from burnish.core.result import FORMAT
from burnish.runs.run import Run, read_result

STORED = Path(__file__).parents[1] / "runs" / "stored" / "format-1-real"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


def test_it_opens_whole(folder):
    result = read_result(folder)
    assert (result.status, result.origin, result.queries, result.seed) == ("improved", "agent", 3, 3)
    with Run.open(folder) as run:
        roles = [query.role for query in run.journal.queries()]
        assert roles == ["brainstormer", "optimizer", "fixer"]
        assert all(call.reply.text for call in run.journal.calls())
        judged = run.journal.all_judged()
    outcomes = {(item.program.origin, item.verdict.status) for item in judged}
    assert outcomes == {("rules", "correct"), ("agent", "wrong"), ("agent", "correct")}
    assert result.verdict in [item.verdict for item in judged]


@torch.no_grad()
def test_it_loads(folder):
    names = {}
    with Run.open(folder) as run:
        exec(run.journal.problem.source, names)
    reference, (x,) = names["Model"](*names["get_init_inputs"]()).eval(), names["get_inputs"]()
    reference.norm.weight.mul_(2)
    torch.testing.assert_close(burnish.load(folder, reference.state_dict())(x), reference(x))


def test_it_resumes_with_a_larger_budget_and_asks_only_what_is_new(cpu, folder):
    overrides = {"budget": {"max_queries": 4}, "search": {"cache": False}}
    assert resume(folder, overrides, machine=cpu).status == "waiting"
    assert read_result(folder).format == FORMAT
    (prompt,) = (folder / "exchange").iterdir()
    assert prompt.name == "pikeb-r02-c01.prompt.md"
    reply = "```python\nclass ModelNew(Model):\n    def forward(self, x):\n        return x\n```\n"
    prompt.with_name("pikeb-r02-c01.reply.md").write_text(reply)
    result = resume(folder, {}, machine=cpu)
    assert (result.status, result.origin, result.queries) == ("improved", "agent", 4)
    with Run.open(folder) as run:
        (new,) = [item for item in run.journal.all_judged() if item.program.query == "pikeb-r02-c01"]
    assert new.verdict.status == "wrong"


@torch.no_grad()
def test_a_live_modules_run_loads_with_its_weights_constants_and_buckets():
    folder = STORED.with_name("format-3-live")
    result, fast = read_result(folder), burnish.load(folder)
    assert [part.module for part in result.parts] == ["", "layers"] and len(result.buckets) == 2
    for rows in (2, 4, 3):
        x, mask = torch.randn(rows, 8), torch.ones(rows, 8)
        torch.testing.assert_close(fast(x, mask), fast.layers(x) * torch.linspace(1, 2, 8))
    assert fast.reference_calls == 1
