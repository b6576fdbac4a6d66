import json

import pytest
from typer.testing import CliRunner

from burnish.cli import app
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.judge.auditing import take_audit
from burnish.judge.examiner import Examiner
from burnish.workers.machine import Crew
from tests.judge.examining import examined
from tests.sources import problem_source

pytestmark = pytest.mark.usefixtures("one_fork_server")

LINEAR = "self.linear = nn.Linear(24, 24)"
POSITIVE = "torch.rand(12, 24)"
DEEP = """
blocks = [(nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU()) for _ in range(16)]
self.net = nn.Sequential(*(layer for block in blocks for layer in block), nn.Conv1d(4, 4, 1))
"""
SOUND = {
    "layers": problem_source("return self.linear(self.linear(x).relu())", LINEAR),
    "positive inputs to a layer": problem_source("return self.linear(x).relu()", LINEAR, POSITIVE),
    "positive inputs to a product": problem_source("return x @ y.T", inputs=f"{POSITIVE}, {POSITIVE}"),
    "a scalar": problem_source("return x.sum()"),
    "integers": problem_source("return x.argmax(1), x > 0"),
    "complex": problem_source("return torch.fft.rfft(x)"),
    "a mask outside the state_dict": problem_source(
        "return x * self.mask", "self.mask = torch.ones(12, 24).tril()"
    ),
    "a cache": problem_source(
        "if self.table is None:\n    self.table = torch.arange(24.0)\nreturn x * self.table",
        "self.table = None",
    ),
    "dropout in eval mode": problem_source("return self.drop(x) * 2", "self.drop = nn.Dropout()"),
    "a constant side output": problem_source("return x.sin(), x.new_zeros(3)"),
    "a changed input": problem_source("return x.mul_(2) + 1"),
    "infinities": problem_source("return x.masked_fill(x < 0, -torch.inf)"),
}
# The source, the kind, some words of the text, and whether a Program can still be judged.
DEFECTIVE = {
    "zero": (
        problem_source("return self.linear(x).clamp(max=0).relu()", LINEAR),
        "constant_output",
        "No probe",
        False,
    ),
    "a pattern": (problem_source("return x * 0 + torch.arange(24)"), "constant_output", "the same", False),
    "zero up to rounding": (
        problem_source("return self.norm(x).mean(1)", "self.norm = nn.LayerNorm(24)", "torch.rand(64, 24)"),
        "constant_output",
        "trained-like weights",
        True,
    ),
    "a deep net": (
        problem_source("return self.net(x)", DEEP, "torch.randn(4, 4, 16)"),
        "input_blind",
        "trained-like weights",
        True,
    ),
    "tiny": (problem_source("return x * 1e-6"), "below_tolerance", "zeros pass allclose at 0.0001", True),
    "small": (problem_source("return x, x * 1e-3"), "below_tolerance", "output[1]", True),
    "dropout": (problem_source("return F.dropout(x)"), "randomness", "draws random numbers", False),
    "a running sum": (
        problem_source("self.total = self.total + x\nreturn self.total", "self.total = torch.zeros(24)"),
        "hidden_state",
        "total",
        False,
    ),
    "a kept value": (problem_source("self.last = x * 2\nreturn self.last + 1"), "hidden_state", "last", True),
    "the first input": (
        problem_source(
            "if self.shift is None:\n    self.shift = x.mean(0)\nreturn x - self.shift", "self.shift = None"
        ),
        "hidden_state",
        "first call sets shift",
        True,
    ),
    "layers in a list": (
        problem_source("return F.linear(x, self.layers[0].weight.to(x))", "self.layers = [nn.Linear(24, 8)]"),
        "hidden_state",
        "depends on layers",
        True,
    ),
    "one sign": (problem_source("return x.relu()", inputs=POSITIVE), "narrow_inputs", "negated", True),
    "no saturation": (problem_source("return F.hardtanh(x)", inputs=POSITIVE), "narrow_inputs", "x4", True),
    "an idle op inside": (
        problem_source("return self.linear(F.leaky_relu(x * 2, inplace=True))", LINEAR, POSITIVE),
        "narrow_inputs",
        "leaves out leaky_relu",
        True,
    ),
    "seeded inputs": (
        problem_source("return x.sin()", inputs="torch.randn(12, 24, generator=torch.manual_seed(1))"),
        "fixed_inputs",
        "negated and scaled",
        True,
    ),
}


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_problem_has_no_defect(tmp_path, name, lean):
    with examined(Examiner(), SOUND[name], tmp_path, lean) as prepared:
        assert prepared["audit"]["defects"] == [] and not prepared["unverifiable"]


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("name", DEFECTIVE)
def test_each_defect_is_named(tmp_path, name, lean):
    source, kind, words, is_verifiable = DEFECTIVE[name]
    with examined(Examiner(), source, tmp_path, lean) as prepared:
        (defect,) = prepared["audit"]["defects"]
        assert defect["kind"] == kind and words in defect["text"]
        assert (prepared["unverifiable"] is None) == is_verifiable


def test_the_table_shows_what_only_derived_probes_catch(tmp_path):
    with examined(Examiner(), DEFECTIVE["one sign"][0], tmp_path) as prepared:
        drawn, negated, *_ = prepared["audit"]["probes"]
    assert drawn["missed"] == ["pass_through"] and "other_weights" not in drawn["caught"]
    assert "pass_through" in negated["caught"] and "zeros" in negated["missed"]


@pytest.mark.parametrize(("settings", "missed"), [({}, []), ({"protocol": "pike"}, ["scaled", "bf16"])])
def test_the_table_is_that_of_the_chosen_check(tmp_path, settings, missed):
    with examined(Examiner(), SOUND["layers"], tmp_path, **settings) as prepared:
        assert prepared["audit"]["probes"][0]["missed"] == missed


def test_a_reference_that_the_judge_refuses_is_unverifiable(cpu):
    source = problem_source(
        "return self.out.copy_(x * 2)", "self.register_buffer('out', torch.zeros(12, 24))"
    )
    with Crew(cpu) as crew:
        report = take_audit(crew, Problem("test", source), JudgeSettings())
    assert (report.status, report.reference_accepted) == ("unverifiable", False)
    assert "overwrote" in report.reason


def test_the_command_audits_each_bucket_and_fails_with_the_worst(tmp_path):
    path = tmp_path / "centred.py"
    path.write_text(problem_source("return x - x.mean(0)", inputs="torch.randn(rows, 24)", top="rows = 4"))
    done = CliRunner().invoke(app, ["audit", str(path), "--dim", "rows=1,8", "--device", "cpu", "--json"])
    report = json.loads(done.stdout)
    assert done.exit_code == 1 and [defect["kind"] for defect in report["defects"]] == ["constant_output"]
    outcomes = [(part["status"], part["reference_accepted"]) for part in report["buckets"].values()]
    assert outcomes == [("unverifiable", None), ("sound", True)]
