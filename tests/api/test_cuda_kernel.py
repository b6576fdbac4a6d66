"""A `.cu` kernel on a GPU: launched, judged, and improved by a scripted search."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.problems.cuda import kernel_in, program_from_text, read_kernel
from burnish.problems.cuda.runtime.nvcc import find_nvcc
from burnish.workers.machine import Crew
from tests.api.scripted import burnish
from tests.problems.cuda.kernels import EXAMPLES, executed, problem

pytestmark = pytest.mark.gpu
TOML = EXAMPLES / "softmax.toml"
FAST = (EXAMPLES / "softmax_by_warps.cu").read_text()
BROKEN = FAST.replace("* scale;", "* scael;")
STAGED = """\
namespace {
template <class T>
__global__ void scale(const T* in, T* out, float by, int n) {
    extern __shared__ float staged[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    staged[14000 + threadIdx.x] = i < n ? in[i] : 0;
    __syncthreads();
    int mirror = blockIdx.x * blockDim.x + 63 - threadIdx.x;
    if (mirror < n) atomicAdd(out + mirror, staged[14063 - threadIdx.x] * by);
}
}
"""


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_template_with_much_shared_memory_runs_from_any_thread_and_stream(tmp_path, compiler):
    if compiler == "nvcc" and not find_nvcc():
        pytest.skip("needs nvcc")
    settings = f'"scale<float>"\nshared = 60000\ncompiler = "{compiler}"'
    names = executed(problem(tmp_path, ('"scale"', settings), ('"output"', '"zeroed"'), cuda=STAGED).source)
    model = names["Model"]()

    def agrees(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.randn(100, device="cuda")
            return torch.equal(model(x), x / 4)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(agrees, range(64)))
    with pytest.raises(RuntimeError, match="float64"):
        model(torch.zeros(100, device="cuda", dtype=torch.float64))


def test_each_kernel_gets_its_verdict(cuda):
    cases = [
        (FAST, "correct", ""),
        (FAST.replace("1.0f / sum", "1.001f / sum"), "wrong", "output"),
        (FAST.replace("i < cols; i += 32) out", "i <= cols; i += 32) out"), "failed", "past the end of y"),
        (FAST.replace("out = y +", "out = y + (1ull << 44) +"), "failed", "CUDA error"),
        (FAST.replace("ceil_div(rows, 4)", "rows / 8"), "failed", "unwritten"),
        (BROKEN, "failed", "kernel.cu(24): error"),
    ]
    original = read_kernel(TOML)
    programs = [Program(program_from_text(original, text)) for text, *_ in cases]
    with Crew(cuda) as crew, Judge(crew, original, JudgeSettings(baselines=("eager",))) as judge:
        verdicts = judge.judge(programs, final=True)
    for verdict, (_, status, cause) in zip(verdicts, cases, strict=True):
        assert verdict.status == status and cause in verdict.reason, f"{verdict.reason}\n{verdict.log}"
    print(f"{verdicts[0].time_ms:.4f} ms, {verdicts[0].speedup['eager']}")
    assert verdicts[0].speedup["eager"].ratio > 1


def test_a_search_repairs_a_kernel_and_keeps_it(tmp_path):
    (tmp_path / "brainstormer").write_text("1. Give each row a warp.\n")
    (tmp_path / "optimizer").write_text(f"```cuda\n{BROKEN}```\n")
    (tmp_path / "fixer").write_text(f"```cuda\n{FAST}```\n")
    llm, run = f"command:cat {shlex.quote(str(tmp_path))}/$BURNISH_ROLE", tmp_path / "run"
    flags = "--device cuda --set pike.candidates=1 --max-queries 3 --json"
    done = burnish("optimize", TOML, "-o", run, "--llm", llm, *flags.split())
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["status"] == "improved", result["reason"]
    kept = kernel_in(read_kernel(run / "kernel.toml").source)
    assert (kept.text, kept.spec.block) == (FAST, ("32", "4"))

    model, x = executed((run / "model.py").read_text())["ModelNew"]().eval(), torch.randn(4096, 1024).cuda()
    torch.testing.assert_close(model(x), x.softmax(1))
