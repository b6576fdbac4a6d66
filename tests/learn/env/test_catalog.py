import codecs
import shutil
from collections import Counter
from pathlib import Path

import pytest

from burnish.core.errors import UsageError
from burnish.core.settings import JudgeSettings
from burnish.learn.env import catalog
from burnish.learn.env.environment import CudaKernelOptimizationEnv
from burnish.learn.env.judging import WarmJudge, settings_for
from burnish.learn.env.oracle import oracle_moves, oracle_report
from burnish.problems.cuda import kernel_in, program_from_text, read_kernel
from burnish.problems.cuda.runtime.compiling import Unit
from burnish.problems.cuda.runtime.nvcc import run_nvcc

pytestmark = pytest.mark.usefixtures("one_fork_server")

ALL = [*catalog.scenarios("train"), *catalog.scenarios("eval"), *catalog.hidden_scenarios()]
KERNELS = [scenario for scenario in ALL if scenario.device == "cuda"]

MINE = """\
problem = "model.py"
target = 2.5
device = "cpu"
precision = "fp16"
brief = "Café"
oracle = ["versions/fast.py"]
"""


def each(scenarios, on_device=False):
    """A hidden scenario goes by its folder's number, so that no log names it."""
    return pytest.mark.parametrize(
        "scenario",
        [
            pytest.param(
                scenario,
                id=f"{scenario.split}-{Path(scenario.problem).parent.name}",
                marks=[pytest.mark.gpu] * (on_device and scenario.device == "cuda"),
            )
            for scenario in scenarios
        ],
    )


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "model.py").write_text("class Model: ...\n")
    (tmp_path / "versions").mkdir()
    (tmp_path / "versions/fast.py").write_bytes(b"class ModelNew: ...\r\n")
    (path := tmp_path / "mine.toml").write_text(MINE, encoding="utf-8")
    return path


def test_every_split_has_scenarios_for_both_devices():
    counts = Counter((scenario.split, scenario.device) for scenario in ALL)
    assert len(counts) == 6 and min(counts.values()) >= 2
    assert len({scenario.name for scenario in ALL}) == len(ALL)
    assert all(scenario.brief and len(scenario.oracle) == 2 for scenario in ALL)


def test_a_device_selects_its_scenarios():
    on_cpu, on_gpu = catalog.scenarios("eval", "cpu"), catalog.scenarios("eval", "cuda:1")
    assert {x.device for x in on_cpu} == {"cpu"} and {x.device for x in on_gpu} == {"cuda"}
    assert {*on_cpu, *on_gpu} == set(catalog.scenarios("eval"))
    with pytest.raises(UsageError, match="device must be"):
        catalog.scenarios("eval", "gpu")


def test_a_name_finds_its_scenario():
    visible = [scenario for scenario in ALL if scenario.split != "hidden"]
    assert [catalog.named(scenario.name) for scenario in visible] == visible


@each(ALL, on_device=True)
def test_the_oracle_solves_it_and_its_modest_version_does_not(scenario, request):
    settings = settings_for(scenario, JudgeSettings())
    judging = WarmJudge(scenario, settings, request.getfixturevalue(scenario.device))
    best = []
    with CudaKernelOptimizationEnv(scenario, settings, judging=judging) as env:
        env.reset()
        for action in oracle_moves(env):
            step = env.step(action)
            best += [step.info["best_speedup"]] * (action.kind == "benchmark")
    report = oracle_report(env)
    print(f"target {scenario.target:g}, best after each benchmark {[round(x, 1) for x in best]}")
    print(report.oracle.reason)

    assert report.success, report.oracle.reason
    assert 0 < best[0] < scenario.target


@each(KERNELS)
def test_a_kernels_versions_have_launches_of_their_own(scenario):
    problem = read_kernel(Path(scenario.problem))
    for text in scenario.oracle:
        assert "// launch:" in text
        assert kernel_in(program_from_text(problem, text)).text == text


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@each(KERNELS)
def test_a_kernels_versions_compile_for_an_h100(scenario):
    original = kernel_in(read_kernel(Path(scenario.problem)).source)
    versions = [original.text, *scenario.oracle]
    # One file for the three, since starting nvcc takes longer than compiling them.
    includes = {line for text in versions for line in text.splitlines() if line.startswith("#include")}
    text = "\n".join([*includes, *(f"namespace v{i} {{\n{x}}}" for i, x in enumerate(versions))])
    _, cubin = run_nvcc("nvcc", Unit(f"{text}\n", "all.cu", f"v0::{original.spec.kernel}"), "sm_90")
    name = original.spec.kernel
    assert all(f"v{i}{len(name)}{name}".encode() in cubin for i in range(len(versions)))


@pytest.mark.parametrize(
    "data",
    [MINE.encode(), codecs.BOM_UTF8 + MINE.encode(), MINE.replace("\n", "\r\n").encode("utf-16")],
    ids=["plain", "BOM", "PowerShell"],
)
def test_a_users_file_is_read_from_any_folder(mine, data, monkeypatch):
    mine.write_bytes(data)
    monkeypatch.chdir(mine.parent / "versions")
    found = catalog.read_scenario("../mine.toml")

    assert (found.name, found.target, found.device, found.precision) == ("mine", 2.5, "cpu", "fp16")
    assert found.problem == str(mine.parent / "model.py")
    assert found.brief == "Café" and found.oracle == ("class ModelNew: ...\n",)


def test_a_users_file_may_name_itself_and_a_pretrained_model(mine):
    mine.write_text('name = "encoder"\nproblem = "hf:someone/model#encoder"\ntarget = 2')
    found = catalog.read_scenario(mine)
    assert (found.name, found.problem, found.oracle) == ("encoder", "hf:someone/model#encoder", ())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target", "traget", "unknown key traget; did you mean target"),
        ("target = 2.5", "", "target is missing"),
        ("2.5", '"2.5x"', "target must be a number"),
        ("2.5", "0", "target must be above 0"),
        ("2.5", "2,5", "not valid TOML.*line 2"),
        ('problem = "model.py"', "", "problem is missing"),
        ("model.py", "other.py", "problem names .*other.py, which does not exist"),
        ('"cpu"', '"gpu"', "device must be one of cpu, cuda"),
        ("fast.py", "slow.py", "oracle names .*slow.py, which does not exist"),
        ('["versions/fast.py"]', '"versions/fast.py"', "oracle must be a list"),
    ],
)
def test_a_mistake_is_named_with_its_file(mine, old, new, message):
    mine.write_text(MINE.replace(old, new), encoding="utf-8")
    with pytest.raises(UsageError, match=rf"mine\.toml.*{message}"):
        catalog.read_scenario(mine)
