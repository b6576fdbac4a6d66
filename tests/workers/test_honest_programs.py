"""What honest Programs and Problems need goes on working under confinement."""

import importlib.util
import shutil

import pytest

from burnish.core.errors import SetupError
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.problems.files import read_problem
from burnish.workers.confinement import landlock
from burnish.workers.machine import Crew
from tests.sources import problem_source, program_source
from tests.workers.servant import run

with_files = pytest.mark.skipif(landlock.version() < 3, reason="needs Landlock")
with_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

DOUBLING = Problem("doubling", problem_source("return 2 * x"))
NVCC = """
open("k.cu", "w").write("__global__ void k(float* x) {{ *x = 1; }}")
said = subprocess.getoutput("nvcc -arch={} -cubin k.cu")
said or os.path.getsize("k.cubin") > 0
"""
TRITON = """
import triton
import triton.language as tl

@triton.jit
def double(x, y, N: tl.constexpr):
    at = tl.arange(0, 512)
    tl.store(y + at, 2 * tl.load(x + at, at < N), at < N)
"""
NVRTC = """
SOURCE = 'extern "C" __global__ void twice(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
twice = torch.cuda._compile_kernel(SOURCE, "twice")
"""
PROFILED = """
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    torch.ones(8, device="cuda").sum().item()
assert any("reduce" in event.name for event in profile.events())
"""
ON_GPU = {
    "cuda and its ipc": program_source("return x + x"),
    "triton": program_source("y = torch.empty_like(x)\ndouble[(1,)](x, y, x.numel())\nreturn y", top=TRITON),
    "nvrtc": program_source(
        "y = torch.empty_like(x)\ntwice(grid=(1, 1, 1), block=(x.numel(), 1, 1), args=[x, y])\nreturn y",
        top=NVRTC,
    ),
    "inductor": program_source("return double(x)", top="double = torch.compile(lambda x: x + x)"),
    "cudnn and cublas": program_source(
        "return x + x",
        top="a = torch.ones(2, 8, 9, 9, device='cuda')\nF.conv2d(a, a), a @ a, torch.special.zeta(a, a)",
    ),
    "cupti": program_source("return x + x", top=PROFILED),
}


def verdict_of(machine, problem, source):
    with Crew(machine) as crew, Judge(crew, problem, JudgeSettings(baselines=("eager",))) as judge:
        return judge.judge([Program(source, "agent", "test")])[0]


def test_ninja_builds_with_the_compiler(confined):
    code = r"""
open("f.cpp", "w").write('#include <cmath>\nextern "C" int f() { return std::abs(-7); }')
open("build.ninja", "w").write("rule c\n  command = g++ -shared -fPIC $in -o $out\nbuild f.so: c f.cpp\n")
subprocess.run("ninja", check=True)
__import__("ctypes").CDLL("./f.so").f()
"""
    assert run(confined, code) == 7


@with_nvcc
def test_nvcc_builds(confined):
    assert run(confined, NVCC.format("sm_90"), timeout=300) is True


@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs transformers")
def test_transformers_builds_a_model(confined):
    code = "import transformers as t\nt.GPT2Model(t.GPT2Config(n_layer=1, n_embd=12)).config.n_layer"
    assert run(confined, code, timeout=600) == 1


def problem_reading(folder, name):
    (folder / "scale.txt").write_text("2")
    top = f"from pathlib import Path\nSCALE = int(Path(__file__).with_name({name}).read_text())"
    (folder / "problem.py").write_text(problem_source("return SCALE * x", top=top))
    return read_problem(folder / "problem.py")


def test_a_problem_reads_the_data_file_that_it_names(machine, tmp_path):
    assert verdict_of(
        machine, problem_reading(tmp_path, "'scale.txt'"), program_source("return x + x")
    ).correct


@with_files
def test_a_data_file_that_cannot_be_foreseen_is_the_users_to_allow(machine, tmp_path, monkeypatch):
    problem = problem_reading(tmp_path, "'scale' + '.txt'")
    with pytest.raises(SetupError, match=f"{tmp_path}/scale.txt. Add .* to BURNISH_ALLOW_READ"):
        verdict_of(machine, problem, program_source("return x + x"))
    monkeypatch.setenv("BURNISH_ALLOW_READ", str(tmp_path))
    assert verdict_of(machine, problem, program_source("return x + x")).correct


@with_files
def test_the_judge_confines_a_program_and_tells_it_so(machine, tmp_path):
    verdict = verdict_of(
        machine, DOUBLING, program_source("return x + x", top=f"open('{tmp_path}/new', 'w')")
    )
    assert verdict.status == "failed" and "a Program is confined" in verdict.reason
    assert not (tmp_path / "new").exists()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ON_GPU)
def test_on_a_gpu(cuda, name):
    verdict = verdict_of(cuda, DOUBLING, ON_GPU[name])
    assert verdict.correct, f"{verdict.reason}\n{verdict.log}"


@pytest.mark.gpu
@with_nvcc
def test_a_child_can_start_cuda(confined):
    assert run(confined, NVCC.format("native"), timeout=300) is True
