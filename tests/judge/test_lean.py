import gc

import pytest
import torch

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge import contract, plan
from burnish.judge.contract import LARGEST, MEDIAN, NORM, Expected
from burnish.judge.examiner import Examiner
from burnish.judge.judge import Judge
from burnish.judge.plan import Sizes, room_for
from burnish.workers.machine import Crew
from tests.judge.examining import examined
from tests.sources import problem_source, program_source

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LINEAR = "self.linear = nn.Linear(24, 24)"
RIGHT = "self.linear(x.relu())"
H100 = 84 * 10**9


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("share", [0, plan.LEAN_SHARE])
def test_a_lean_judge_gives_the_same_statuses(request, monkeypatch, device, share):
    monkeypatch.setattr(plan, "LEAN_SHARE", share)
    expected = {
        RIGHT: "correct",
        "(x.relu().double() @ self.linear.weight.double().T + self.linear.bias).float()": "correct",
        f"{RIGHT} * 1.0001": "wrong",
        "self.linear(x)": "wrong",
        "self.linear(x.relu_())": "wrong",
        f"{RIGHT}.index_fill(0, torch.tensor(3, device=x.device), torch.nan)": "wrong",
    }
    problem = Problem("test", problem_source(f"return {RIGHT}", LINEAR, "torch.rand(12, 24)"))
    programs = [Program(program_source(f"return {line}", LINEAR)) for line in expected]
    with (
        Crew(request.getfixturevalue(device)) as crew,
        Judge(crew, problem, JudgeSettings(baselines=())) as judge,
    ):
        verdicts = judge.judge(programs)
        assert judge._exam.paper.lean == (share == 0)
    assert [v.status for v in verdicts] == list(expected.values()), [v.reason for v in verdicts]


@pytest.mark.parametrize("settings", [{}, {"precision": "fp16", "atol": 1.0}, {"protocol": "kernelbench"}])
def test_a_lean_examiner_holds_no_input_and_no_output(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(contract, "_MEDIAN_SAMPLE", 16)
    source = problem_source("return x.sin()", inputs="torch.randn(7, 1013)")

    def held(lean):
        with examined(Examiner(), source, tmp_path, lean, **settings) as _:
            gc.collect()
            tensors = [x for x in gc.get_objects() if type(x) is torch.Tensor]
            return sum(x.numel() == 7 * 1013 and not x.is_meta for x in tensors)

    assert held(lean=False) > 0 == held(lean=True)


def test_inputs_that_no_seed_repeats_are_kept(tmp_path):
    inputs = "torch.from_numpy(numpy.random.default_rng().normal(size=(12, 24)))"
    source = problem_source("return x.sin()", inputs=inputs, top="import numpy")
    with examined(Examiner(), source, tmp_path, lean=True) as prepared:
        assert not prepared["unverifiable"] and not prepared["audit"]["defects"]


def pair(truth, native):
    """The usual Expected, and a lean one."""
    usual, lean = Expected.of(truth, native), Expected.of(truth, native)
    lean.put_away(native, lean.errors(native))
    return usual, lean.fetched(native)


def test_a_lean_error_is_never_less_than_the_true_one(monkeypatch):
    monkeypatch.setattr(contract, "CHUNK", 300)
    truth = torch.randn(1000, dtype=torch.float64)
    truth[5] = -torch.inf
    noise = torch.randn(1000) * 1e-3
    usual, lean = pair(truth, truth.float() + noise)
    for output in (truth.float() + noise * by for by in (-3, 0, 1, 4.5)):
        true, bound = usual.errors(output), lean.errors(output)
        assert all(bound[measure] >= true[measure] * (1 - 1e-6) for measure in (NORM, LARGEST))
        assert bound[MEDIAN] == true[MEDIAN]
    assert lean.margin is not None


def test_truth_is_kept_where_the_reference_cannot_stand_in():
    truth = torch.linspace(1, 2, 100, dtype=torch.float64)
    overflowed = truth.float().index_fill(0, torch.tensor(5), torch.inf)
    for right, native in [
        (truth, overflowed),
        (truth, truth.float() * 1.008),
        (truth.long(), truth.long() * 2),
    ]:
        usual, lean = pair(right, native)
        assert lean.errors(right.to(native.dtype)) == usual.errors(right.to(native.dtype))


def test_only_huge_problems_are_lean_and_small_ones_claim_little():
    def room(each, programs=0, baselines=()):
        sizes = Sizes(each, each, 0, 2 * each, each // 4)
        return room_for(sizes, JudgeSettings(baselines=baselines), programs, H100, on_gpu=True)

    huge, small = room(8_600_000_000), room(2**20)
    assert huge.keep_bytes is not None and 7 * 8_600_000_000 < huge.claim_bytes < H100
    assert small.keep_bytes is None and small.claim_bytes < 2 * 2**30
    assert room(2**30).keep_bytes is None
    assert room(2**20, 3, ("compile", "tuned")).claim_bytes > 4 * small.claim_bytes


def test_every_instance_claims_room_for_its_buffers():
    def room(buffer_bytes):
        sizes = Sizes(2**20, 2**20, 2**26, 2**22, 2**18, buffer_bytes=buffer_bytes)
        return room_for(sizes, JudgeSettings(baselines=("tuned",)), 3, H100, on_gpu=True)

    assert room(2**33).claim_bytes - room(0).claim_bytes == 7 * 2**33
    assert room(2**33).seats < 8 < room(0).seats
