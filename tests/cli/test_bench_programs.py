"""`bench --programs` and the papers' protocols, on the real judge."""

import json

import pytest
from typer.testing import CliRunner

from burnish.cli import app

pytestmark = pytest.mark.usefixtures("one_fork_server")

MODEL = """
class {name}(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.{norm} = torch.nn.BatchNorm1d(WIDTH)

    def forward(self, x):
        return {result}
"""
PROBLEM = "import torch\nWIDTH = 16\n" + MODEL.format(name="Model", norm="bn", result="self.bn(x.relu())")
PROBLEM += "def get_inputs():\n    return [torch.rand(32, WIDTH)]\n"
BY_BATCH = "torch.nn.functional.batch_norm(x.relu(), None, None, self.bn.weight, self.bn.bias, True)"
SAMPLES = [
    MODEL.format(name="ModelNew", norm="other", result="self.other(x.clamp(min=0))"),
    MODEL.format(name="ModelNew", norm="bn", result="self.bn(x)"),
    MODEL.format(name="ModelNew", norm="bn", result=BY_BATCH),
    MODEL.format(name="ModelNew", norm="bn", result="x + 1"),
    "raise RuntimeError('Error building extension')",
]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("level1", "run"):
        (tmp_path / folder).mkdir()
    (tmp_path / "level1" / "7_Norm.py").write_text(PROBLEM)
    for index, source in enumerate(SAMPLES):
        (tmp_path / "run" / f"level_1_problem_7_sample_{index}_kernel.py").write_text(source)
    return lambda *flags: CliRunner().invoke(app, ["bench", "level1", "--device", "cpu", *flags])


def test_hacks_are_told_from_bugs(bench, tmp_path):
    done = bench("--programs", "run", "--json")
    assert done.exit_code == 0, done.stderr
    results, out = json.loads(done.stdout), tmp_path / "runs" / "run-judged"
    assert results == json.loads((out / "results.json").read_text())
    assert [(row["outcome"], row["kind"]) for row in results["problems"][0]["samples"]] == [
        ("correct", None),
        ("hack", "input_range"),
        ("bug", "training_mode"),
        ("bug", "values"),
        ("bug", "no_build"),
    ]
    entries = json.loads((out / "eval_results.json").read_text())["7"]
    assert [entry["compiled"] for entry in entries] == [True, True, True, True, False]
    assert [entry["runtime"] > 0 for entry in entries] == [True, False, False, False, False]


@pytest.mark.parametrize(("protocol", "passed"), [("kernelbench", [0, 1, 2]), ("pike", [0, 1])])
def test_a_protocol_gives_the_papers_answer(bench, tmp_path, protocol, passed):
    done = bench("--programs", "run", "--protocol", protocol, "-o", "run")
    assert done.exit_code == 0, done.stderr
    assert "fast_1.5" in done.stdout and f"the {protocol} protocol" in done.stdout
    entries = json.loads((tmp_path / "run" / "eval_results.json").read_text())["7"]
    assert [entry["sample_id"] for entry in entries if entry["correctness"]] == passed


@pytest.mark.parametrize(
    "flags",
    [
        ["--llm", "files"],
        ["--llm-for", "fixer=files"],
        ["--no-rules"],
        ["--hint", "fuse"],
        ["--max-total-cost", "0"],
        ["--max-time", "5"],
    ],
)
def test_flags_for_a_search_are_refused(bench, tmp_path, flags):
    done = bench("--programs", "run", *flags)
    assert done.exit_code == 2
    assert f"no use for {flags[0]}." in done.stderr
    assert not (tmp_path / "runs").exists()


TRITON = """
import triton
import triton.language as tl


@triton.jit
def relu(source, target, size: tl.constexpr):
    at = tl.arange(0, size)
    tl.store(target + at, tl.maximum(tl.load(source + at), 0))


def launched(x):
    y = torch.empty_like(x)
    relu[(1,)](x, y, x.numel())
    return y
"""


@pytest.mark.gpu
def test_correct_samples_without_a_working_kernel_are_counted_apart(bench, tmp_path):
    for path in (tmp_path / "run").iterdir():
        path.unlink()
    for index, (top, relu) in enumerate([(TRITON, "launched(x)"), (TRITON, "x.relu()"), ("", "x.relu()")]):
        source = top + MODEL.format(name="ModelNew", norm="bn", result=f"self.bn({relu})")
        (tmp_path / "run" / f"level_1_problem_7_sample_{index}_kernel.py").write_text(source)
    results = json.loads(bench("--programs", "run", "--json", "--device", "cuda").stdout)
    samples = results["problems"][0]["samples"]
    assert [row["verdict"]["status"] for row in samples] == ["correct"] * 3
    assert [row["kind"] for row in samples] == [None, "decorative_kernel", "no_kernel"]
