"""Real tools in real searches."""

import shutil

import pytest

from burnish.core.settings import JudgeSettings
from burnish.feedback.channels import Channels
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew
from tests.feedback.samples import PROBLEM, judged, planted, quoted, search_from
from tests.problems.cuda.kernels import EXAMPLES

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not all(map(shutil.which, ("compute-sanitizer", "ncu"))), reason="needs NVIDIA's tools"
    ),
]
RIGHT = '''\
import torch

SOURCE = r"""
extern "C" __global__ void mirror(const float* x, float* y) {
    __shared__ float row[256];
    int start = blockIdx.x * 256;
    row[threadIdx.x] = x[start + threadIdx.x];
    __syncthreads();
    y[start + threadIdx.x] = 2 * row[255 - threadIdx.x];
}
"""


class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = torch.cuda._compile_kernel(SOURCE, "mirror")

    def forward(self, x):
        y = torch.empty_like(x)
        self.kernel(grid=(1000, 1, 1), block=(256, 1, 1), args=[x, y])
        return y
'''
RACING = RIGHT.replace("    __syncthreads();\n", "")
REVISED = RACING.replace("row[255 - threadIdx.x]", "x[start + 255 - threadIdx.x]")


def prompts_for(folder, broken, **replies):
    (problem := folder / "problem.py").write_text(PROBLEM.source)
    (start := folder / "start.py").write_text(broken)
    flags = () if "optimizer" in replies else ("--set", "feedback.profiler=off")
    return search_from(folder, problem, start, replies, *flags)


def test_a_program_goes_through_the_sanitizer_nsight_compute_and_a_revision(tmp_path):
    broken = RIGHT.replace("y[start +", "y[start + 4 +")
    prompts = prompts_for(tmp_path, broken, fixer=RIGHT, optimizer=REVISED)
    print(*prompts.values())
    assert "Invalid __global__ write" in prompts["fixer"] and quoted(broken, "start + 4") in prompts["fixer"]
    assert "Nsight Compute, on mirror" in prompts["optimizer"] and "grid (1000, 1, 1)" in prompts["optimizer"]


def test_a_race_reaches_the_fixer_with_both_lines(tmp_path):
    prompt = prompts_for(tmp_path, RACING, fixer=RIGHT)["fixer"]
    print(prompt)
    assert f"write at {quoted(RACING, 'row[threadIdx.x] =')}" in prompt
    assert f"read at {quoted(RACING, 'row[255')}" in prompt


def test_a_cuda_problems_bad_write_is_given_with_its_line_in_the_kernels_file(tmp_path):
    right = (EXAMPLES / "softmax_by_warps.cu").read_text()
    (start := tmp_path / "start.cu").write_text(broken := right.replace("out[i] =", "out[i + 1] ="))
    flags = ("--set", "feedback.profiler=off")
    prompt = search_from(tmp_path, EXAMPLES / "softmax.toml", start, {"fixer": right}, *flags)["fixer"]
    assert "Invalid __global__ write" in prompt and quoted(broken, "out[i + 1]") in prompt, prompt


def test_a_correct_program_with_cublas_triton_and_a_graph_has_no_findings(cuda):
    settings = JudgeSettings(baselines=("eager",))
    with Crew(cuda) as crew, Judge(crew, PROBLEM, settings) as judge:
        channels = Channels(crew, PROBLEM, judge.facts, settings, lambda: judge)
        text = channels.report("debugger", judged(planted("clean"), "correct")).text
    assert text.count(": nothing found.") == 4, text
