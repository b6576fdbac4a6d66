"""PIKE on a kernel Problem: what agents are shown, and what becomes of their replies."""

import pytest

from burnish.api.config import settings_from
from burnish.core.query import Reply
from burnish.llm.code import find_cuda
from burnish.problems.cuda import kernel_in, program_from_text
from burnish.runs.run import Run
from burnish.search.pike_o import PikeO
from tests.problems.cuda.kernels import CUDA, problem
from tests.search.fake_lab import FakeLab

LINE = "// launch: grid = 1, block = n\n"


def test_agents_see_and_write_cuda_and_never_the_launcher(tmp_path):
    replies = {
        "brainstormer": "1. Use one block.",
        "optimizer": f"```cuda\n// launch: grid = TILES\n{CUDA}```",
        "fixer": f"```cuda\n{LINE}// speed = 3\n{CUDA}```",
    }
    settings = settings_from(
        {"pike": {"candidates": 1}, "budget": {"max_queries": 4}, "llm": {"spec": "files"}}
    )
    with Run.create(tmp_path / "run", problem(tmp_path), settings) as run:
        lab = FakeLab(run, settings, lambda query: replies[query.role])
        lab.search()
    prompts = [query.prompt for query in lab.asked.values()]
    for prompt in prompts:
        for fact in (CUDA, "n = 100", "grid = (n + 63) / 64, block = 64", "`in`: float32[100]", "= 0.25"):
            assert fact in prompt
        assert "torch" not in prompt and "ModelNew" not in prompt
    assert "grid = TILES" in prompts[2] and "3.00 times" in prompts[3] and "// speed = 3" in prompts[3]
    broken, repaired = (item.program.source for item in lab.judged)
    assert "grid.x uses TILES" in broken and kernel_in(repaired).spec.block == ("n",)


@pytest.mark.parametrize(
    "text",
    [
        f"Here:\n```cpp\n{LINE}{CUDA}```\nCall it so:\n```cpp\nscale<<<1, 1>>>(a);\n```",
        f"```cuda\n// launch: grid = 9\n{CUDA}```\nBetter:\n```\n{LINE}{CUDA}```",
        f"```cuda\n{LINE}{CUDA}```\n```cuda\n__global__ void other() {{}}\n```",
        f"```cuda\n{LINE}{CUDA}```\nIn outline:\n```cuda\n__global__ void scale() {{\n  ...\n}}\n```",
        f"Use `{LINE.strip()}` for this:\n```cuda\n{CUDA}```",
        f"```\n{LINE}```\n```cuda\n{CUDA}",
        f"<think>\n```cuda\n{CUDA}```\n</think>\nHere it is.\n\n{LINE}{CUDA}\nIt is faster.",
    ],
)
def test_the_kernel_and_its_launch_line_are_found_in_a_reply(text):
    assert find_cuda(Reply(text), "ops::scale<4>").source == LINE + CUDA


def test_a_reply_may_have_no_kernel_or_half_of_one():
    assert find_cuda(Reply("I cannot.\n```python\nx = 1\n```"), "scale") is None
    assert find_cuda(Reply(f"```cuda\n{CUDA[:80]}", finish_reason="length"), "scale").cut_off


def test_edits_reports_and_other_kernels_are_shown_as_cuda(tmp_path):
    sections = {"pike_o": {"in_flight": 1, "islands": 1}, "budget": {"max_queries": 3}}
    settings, original = settings_from({**sections, "llm": {"spec": "files"}}), problem(tmp_path)
    edits = {"pikeo-i001": [program_from_text(original, f"// by a person\n{CUDA}")]}
    with Run.create(tmp_path / "run", original, settings) as run:
        lab = FakeLab(
            run,
            settings,
            lambda query: f"```cuda\n// speed = {query.id[9]}\n{CUDA}```",
            reports=lambda channel, judged: f"from the {channel}",
            edits=edits.get,
        )
        lab.search(None, PikeO(settings))
    fixing, _, crossing = prompts = [query.prompt for query in lab.asked.values()]
    assert "// by a person" in fixing and "from the debugger" in fixing
    assert all(part in crossing for part in ("// speed = 1", "// speed = 2", "from the profiler"))
    assert not any("ModelNew" in prompt for prompt in prompts)
