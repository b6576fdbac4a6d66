"""Real profiles, through workers."""

import io

import pytest
import torch
from rich.console import Console
from torch import nn

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge.gauge import _count
from burnish.judge.profiling import take_profile
from burnish.report.profile import profile_view
from burnish.report.terminal import draw
from burnish.workers.machine import Crew
from tests.graph.bench import Bench
from tests.sources import problem_source, program_source

LAYERS = """
self.body = nn.Sequential(nn.Linear(24, 64), nn.BatchNorm1d(64), nn.ReLU())
self.head = nn.Linear(64, 8)
"""
PROBLEM = problem_source("return self.head(self.body(x)).tanh()", LAYERS, top="compute = None")
OPERATIONS = {"body.0": 2 * 12 * 24 * 64, "head": 2 * 12 * 64 * 8}

TRITON = """
import triton
import triton.language as tl

@triton.jit
def doubling(x, y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))

class Twice(nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        doubling[(1,)](x, y, x.numel())
        return y
"""


def profiled(machine, problem, source=None, **settings):
    program = source and Program(source, label="program.py")
    with Crew(machine) as crew:
        found = take_profile(crew, Problem("test", problem), program, JudgeSettings(**settings))
    screen = Console(file=io.StringIO(), width=200)
    draw(profile_view(found), screen)
    print(text := screen.file.getvalue())
    return found, " ".join(text.split())


def timed_modules(found):
    return {module.name for module in found.modules if module.time_ms > 0}


@pytest.fixture
def emit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda device, *steps: Bench(PROBLEM, device=device).emit(*steps)


def test_the_reference(cpu):
    found, text = profiled(cpu, PROBLEM)
    assert (found.status, found.program, found.notes) == ("correct", None, ())
    counts = {row.name: row.count for row in found.timeline.kernels}
    assert counts == {"aten::linear": 2, "aten::batch_norm": 1, "aten::relu": 1, "aten::tanh": 1}
    assert timed_modules(found) == {"", "body.0", "body.1", "body.2", "head"}
    assert {module.name: module.operations for module in found.modules if module.operations} == OPERATIONS
    work = found.roofline.work
    assert (work.input_bytes, work.output_bytes) == (4 * 12 * 24, 4 * 12 * 8)
    assert work.weight_bytes == 4 * (25 * 64 + 4 * 64 + 65 * 8) + 8
    assert found.roofline.distance == found.time_ms / found.roofline.floor_ms > 1
    assert "aten::linear 2" in text and "(top level) 1" in text and "49.2 kFLOP" in text


def test_a_program_of_the_rules_is_followed_by_its_comments(cpu, emit):
    found, _ = profiled(cpu, PROBLEM, emit("cpu", "fold_norms"))
    assert {"body.2", "head"} <= timed_modules(found)
    assert "aten::batch_norm" not in {row.name for row in found.timeline.kernels}


def test_a_wrong_program_is_not_profiled(cpu):
    found, text = profiled(cpu, PROBLEM, program_source("return self.head(self.body(x))", LAYERS))
    assert (found.status, found.time_ms, found.timeline) == ("wrong", None, None)
    assert text.startswith("wrong: The Program is wrong")


def test_a_program_for_a_random_reference_is_profiled_unchecked(cpu):
    forward = "return x + torch.rand_like(x)"
    found, text = profiled(cpu, problem_source(forward), program_source(forward))
    assert found.status == "unverifiable" and text.startswith("unverifiable:")
    assert "aten::rand_like" in text


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("layer", "operations"),
    [
        (nn.LSTM(16, 32, 2, batch_first=True), 2 * 20 * 4 * 32 * (16 + 32 + 32 + 32)),
        (nn.GRU(16, 32, bias=False, bidirectional=True), 2 * 2 * 20 * 3 * 32 * (16 + 32)),
        (nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2 * 20 * 16 * (4 * 16 + 2 * 32 + 2 * 5)),
    ],
    ids=["lstm", "gru", "transformer"],
)
def test_the_operations_inside_fused_layers_are_counted(layer, operations, device):
    try:
        with torch.no_grad():
            by_module, _ = _count(layer.eval().to(device), [torch.randn(4, 5, 16, device=device)])
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
    assert sum(by_module.values()) == operations


@pytest.mark.gpu
def test_the_reference_on_a_gpu(cuda):
    problem = problem_source("return self.head(self.body(x)).cpu().tanh().to(x.device)", LAYERS)
    found, _ = profiled(cuda, problem, precision="fp16")
    assert {"body.0", "body.1", "body.2", "head"} <= timed_modules(found)
    copies = {row.direction: row.bytes for row in found.timeline.copies}
    assert copies["host to device"] == copies["device to host"] == 4 * 12 * 8
    assert found.timeline.synchronizations == 2
    assert 0 < found.timeline.busy_ms < found.timeline.traced_ms and found.timeline.gaps.count
    assert (found.roofline.bound, found.roofline.peaks.number_format) == ("launch", "float16")
    assert found.roofline.peaks.operations_per_s > 1e12 and found.roofline.peaks.bytes_per_s > 1e11


@pytest.mark.gpu
def test_a_cuda_graph_is_one_launch_and_still_has_modules(cuda, emit):
    found, _ = profiled(cuda, PROBLEM, emit("cuda", "fold_norms", "cuda_graph"))
    # With the copies in and out, and two fills where torch sets its random state before a replay.
    assert found.timeline.launches in (3, 5)
    assert sum(row.count for row in found.timeline.kernels) > found.timeline.launches
    assert found.timeline.synchronizations == 0
    assert {"body.2", "head"} <= timed_modules(found)


@pytest.mark.gpu
def test_a_triton_kernel_belongs_to_its_module(cuda):
    program = program_source("return self.twice(x)", "self.twice = Twice()", top=TRITON)
    found, _ = profiled(cuda, problem_source("return 2 * x", inputs="torch.randn(256)"), program)
    assert [row.name for row in found.timeline.kernels] == ["doubling"]
    assert timed_modules(found) == {"twice"}
