"""A Region as a Problem: permuted layouts, mixed dtypes, and buffers that are written in place."""

import math

import pytest
import torch

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.problems.examples import store_examples
from burnish.problems.stored import hashes
from burnish.workers.machine import Crew

MODULE = """
import torch
from torch import nn

class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(8, 8).half())
        self.bias = nn.Parameter(torch.randn(8))

    def forward(self, x, gate, mask, out, sums):
        {check}
        wide = torch.get_default_dtype()
        y = torch.einsum("nchw,dc->ndhw", x.to(wide), self.weight.to(wide))
        y = ((y + self.bias.to(wide)[:, None, None]) * gate.to(wide) + mask.to(wide)).relu()
        {write}
        torch.mm(y.sum((2, 3)), self.weight.to(wide), out=sums)
        return out[:, :8].permute(0, 2, 3, 1), sums
"""
WRITE = "out[:, :8].copy_(y)"


def example():
    torch.manual_seed(0)
    x, out = (torch.empty_permuted((2, c, 5, 6), (0, 2, 3, 1), dtype=torch.float16) for c in (8, 12))
    gate = torch.empty_strided((2, 8, 1, 1), (8, 1, 8, 8)).normal_()
    mask = torch.empty_permuted((2, 8, 5, 6), (3, 1, 0, 2)).zero_()
    mask[..., 0] = -math.inf  # So the right answer is zero there, as `out` is in the example.
    return x.normal_(), gate, mask, out.zero_(), torch.zeros(8, 2).t()


@pytest.mark.parametrize("precision", ["native", "fp16"])
def test_a_program_gets_the_examples_layouts_and_may_not_rely_on_zeros(cpu, tmp_path, precision):
    tensors = example()
    harness, buckets = store_examples([(tensors, {})], tmp_path)
    source = MODULE.format(name="Model", check="", write=WRITE)
    stored = {"harness": harness, "buckets": buckets, "files": hashes(tmp_path), "folder": str(tmp_path)}
    problem = Problem("region", source, kind="region", **stored)
    layouts = [(x.stride(), x.dtype) for x in tensors]
    check = f"assert [(t.stride(), t.dtype) for t in (x, gate, mask, out, sums)] == {layouts}"
    expected = {
        WRITE: "correct",
        "out[:, :8].copy_(y * 1.005)": "wrong",
        "out[:, :8, :, 1:].copy_(y[..., 1:])": "wrong",
        "out[:, :8].add_(y)": "wrong",
        "out.zero_()[:, :8].copy_(y)": "wrong",
        "out = out.clone(); out[:, :8].copy_(y)": "wrong",
    }
    programs = [Program(MODULE.format(name="ModelNew", check=check, write=write)) for write in expected]
    with Crew(cpu) as crew, Judge(crew, problem, JudgeSettings(precision=precision, baselines=())) as judge:
        verdicts = judge.judge(programs)
        assert judge.facts.probes == 2 * (5 + 3 * 4)  # No variation or scaled probe was dropped.
    assert [v.status for v in verdicts] == list(expected.values()), [v.reason for v in verdicts]
    assert verdicts[0].outputs_checked >= 64
