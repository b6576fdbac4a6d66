"""The papers' looser checks, in place of the accuracy contract."""

import math
from pathlib import Path

import pytest
import torch
from rich.console import Console

from burnish.core.problem import WEIGHTS, Problem
from burnish.core.program import Program
from burnish.core.result import Result
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.judge.allclose import Allclose
from burnish.judge.inputs import Inputs
from burnish.judge.judge import Judge
from burnish.problems.stored import hashes, save_tensors
from burnish.report.header import header
from burnish.report.summary import summary
from burnish.report.verdict import verdict_view
from burnish.workers.machine import Crew
from tests.sources import problem_source, program_source

LAYERS = "self.linear, self.norm = nn.Linear(24, 8), nn.BatchNorm1d(8)"
PLAIN = "return self.norm(self.linear(x))"
PROBLEM = problem_source(PLAIN, LAYERS)
BY_BATCH = "return F.batch_norm(self.linear(x), None, None, training=True)"
BY_RECORD = "return self.linear(x) / (1 + 1e-5) ** 0.5"


def judged(judge, *forwards, init=LAYERS):
    return judge.judge([Program(program_source(text, init)) for text in forwards])


def statuses(judge, *forwards, **options):
    return [verdict.status for verdict in judged(judge, *forwards, **options)]


def shown(view):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(*view)
    return capture.get()


def test_the_contract_refuses_what_the_papers_accept(judges):
    verdicts = judged(judges(PROBLEM), f"{PLAIN} + 0.005", f"{PLAIN} + 0.1", BY_RECORD)
    assert [(v.status, v.protocol) for v in verdicts] == [("wrong", "contract")] * 3


def test_pike_allows_a_hundredth_on_one_input_in_eval_mode(judges):
    judge = judges(PROBLEM, protocol="pike")
    near, far, batch = judged(judge, f"{PLAIN} + 0.005", f"{PLAIN} + 0.1", BY_BATCH)
    assert judge.facts.probes == 1
    assert [(v.status, v.protocol) for v in (near, far, batch)] == [
        ("correct", "pike"),
        *[("wrong", "pike")] * 2,
    ]
    assert (
        "PIKE's looser check" in near.reason and not near.weights_varied and near.speedup["eager"].ratio > 0
    )
    assert "atol 0.01, rtol 0.01" in far.reason


def test_weights_come_from_the_seed_and_load_hooks_still_run(judges):
    judge = judges(PROBLEM, protocol="pike")
    turned = "self.linear = nn.Linear(24, 8)\nself.linear.weight.data = self.linear.weight.data.t()"
    hooked = f"{LAYERS}\nself.register_load_state_dict_post_hook(lambda m, _: setattr(m, 'ready', 1))"
    programs = [
        program_source("return self.other(x)", "self.other = nn.Linear(24, 8)"),
        program_source("return x @ self.linear.weight + self.linear.bias", turned),
        program_source(f"{PLAIN} * self.ready", hooked),
        program_source(PLAIN, f"torch.rand(1)\n{LAYERS}"),
    ]
    assert [v.status for v in judge.judge(list(map(Program, programs)))] == ["correct"] * 3 + ["wrong"]


def test_the_papers_look_at_nothing_but_the_result(judges):
    untidy = """
        torch.backends.cudnn.benchmark = True
        self.kept = getattr(self, "kept", torch.empty(12, 8)).copy_(self.linear(x))
        x.zero_()
        return self.kept
    """
    assert statuses(judges(PROBLEM, protocol="pike"), untidy, f"{PLAIN}.double()") == ["correct", "wrong"]


def test_kernelbench_allows_less_on_five_inputs_in_training_mode(judges):
    judge = judges(PROBLEM, protocol="kernelbench")
    assert judge.facts.probes == 5
    forwards = f"assert self.training\n{PLAIN} + 5e-5", BY_BATCH, BY_RECORD, f"{PLAIN} + 0.005"
    assert statuses(judge, *forwards) == ["correct", "correct", "wrong", "wrong"]


def test_dropout_leaves_nothing_to_check_in_training_mode(judges):
    judge = judges(problem_source("return self.drop(x)", "self.drop = nn.Dropout()"), protocol="kernelbench")
    (verdict,) = judged(judge, "return x")
    assert (verdict.status, verdict.protocol) == (
        "unverifiable",
        "kernelbench",
    ) and "dropout" in verdict.reason


def test_given_weights_are_loaded_and_a_blind_check_is_noted(cpu, tmp_path):
    save_tensors({"scale": torch.tensor(1e-4)}, tmp_path / WEIGHTS)
    init, forward = "self.scale = nn.Parameter(torch.tensor(1.0))", "return x * self.scale"
    problem = Problem("p", problem_source(forward, init), files=hashes(tmp_path), folder=str(tmp_path))
    with Crew(cpu) as crew, Judge(crew, problem, JudgeSettings(baselines=(), protocol="pike")) as judge:
        (verdict,) = judged(judge, forward, init=init)
    assert verdict.correct and "zeros would pass" in verdict.notes[0]


@pytest.mark.parametrize(
    ("settings", "dtype", "offset", "accepted"),
    [
        ({}, torch.float32, 0.005, False),
        ({}, torch.float16, 0.005, True),
        ({"precision": "fp16"}, torch.float32, 0.005, True),
        ({"precision": "fp16", "atol": 1e-3}, torch.float32, 0.005, False),
        ({"atol": 1.0}, torch.float32, 0.005, False),
    ],
)
def test_sixteen_bits_widen_kernelbench_and_atol_only_narrows_it(settings, dtype, offset, accepted):
    x = torch.linspace(-1, 1, 9, dtype=dtype)
    oracle = Allclose(torch.nn.Identity(), JudgeSettings(protocol="kernelbench", **settings))
    assert oracle.probe(Inputs.of([x])).accepts([x + offset]) == accepted


def test_the_decision_is_that_of_torch_allclose():
    values = [0.0, 0.009, 0.011, 100.0, 100.9, 101.1, math.inf, -math.inf, math.nan]
    oracle = Allclose(torch.nn.Identity(), JudgeSettings(protocol="pike"))
    tensors = [torch.tensor([1.0, value]) for value in values]
    for expected in tensors:
        probe = oracle.probe(Inputs.of([expected]))
        assert [probe.accepts([x]) for x in tensors] == [
            torch.allclose(x, expected, 1e-2, 1e-2) for x in tensors
        ]
    for x in (torch.empty(0), torch.tensor(True), torch.arange(3), torch.randn(2, dtype=torch.complex64)):
        assert oracle.probe(Inputs.of([x])).accepts([x])


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        ("pike", "PIKE's check, which is looser"),
        ("kernelbench", "KernelBench's check, which is"),
        ("contract", ""),
    ],
)
def test_every_view_says_that_the_check_was_the_looser_one(protocol, words):
    verdict = Verdict("correct", "Passed.", time_ms=1.0, protocol=protocol)
    result = Result("p", "improved", "Faster.", origin="agent", verdict=verdict)
    views = (
        shown(verdict_view(verdict)),
        shown(summary(result, Path("run"))),
        header(result, Problem("p", "")),
    )
    for text in views:
        assert words in text and ("looser" in text) == bool(words)
