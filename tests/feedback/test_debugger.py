"""Lint and the compilers' messages, which need no device."""

from dataclasses import replace

import pytest

from burnish.core.problem import Environment, Facts
from burnish.core.settings import JudgeSettings
from burnish.feedback.channels import Channels
from burnish.feedback.lint import lint
from burnish.problems.cuda import program_from_text, read_kernel
from tests.api.scripted import FAST
from tests.api.scripted import PROBLEM as WASTEFUL
from tests.feedback.samples import PROBLEM, judged, listing, planted, quoted, recorded, search_from
from tests.problems.cuda.kernels import EXAMPLES


def debugged(source, log, problem=PROBLEM, reason="The Program failed: CUDA kernels do not compile."):
    """On a GPU Run with no judge to open, so it fails if anything asks for the device."""
    facts = Facts(Environment("cuda", "H100", "2.11"), (), ())
    channels = Channels(None, problem, facts, JudgeSettings(), None)
    return channels.report("debugger", judged(source, "failed", reason, log)).text


@pytest.mark.parametrize(
    "source, found",
    [
        ("def f(:\n", [(1, "syntax error: invalid syntax")]),
        ("x = 1\nreturn x\n", [(2, "syntax error: 'return' outside function")]),
        (
            "def f(n):\n    return n\ndef g():\n    return n + tl\n",
            [(4, "undefined name n"), (4, "undefined name tl")],
        ),
        ("def f():\n    global K\n    K = __file__\ndef g():\n    return [K for _ in g()]\n", []),
        (
            "class A:\n    x = 1\n    y = x\n    def f(self):\n        return super().f(x)\n",
            [(5, "undefined name x")],
        ),
        ("from math import *\nsin(1)\n", []),
    ],
)
def test_lint(source, found):
    assert lint(source) == found


def test_the_references_dead_code_is_not_held_against_a_program():
    problem = replace(PROBLEM, source=PROBLEM.source + "def unused():\n    return checkpoint\n")
    text = debugged(problem.source + "typo\n", "", problem)
    assert "undefined name typo" in text and "checkpoint" not in text


def test_nvrtc_errors_come_before_its_warnings():
    source = planted("nvrtc").replace("2 * x[i]", "2 * xs[i]").replace("= 3;", "= 3; float f = 1.0f / 0;")
    lines = debugged("import os\n" * 9 + source, recorded("nvrtc-error")).split("\n")
    assert lines[1] == '- error: identifier "xs" is undefined'
    assert lines[2].strip() == quoted("\n" * 9 + source, "xs[i]")
    assert lines[3].startswith('- warning: variable "unused"')


def test_a_triton_error_gets_the_line_in_the_file():
    source = planted("triton").replace("tl.sum(", "tl.summ(")
    assert f"no attribute 'summ'\")\n    {quoted(source, 'summ')}" in debugged(
        source, recorded("triton-error")
    )


@pytest.mark.parametrize("route", ["nvrtc", "nvcc"])
def test_spills_and_warnings_are_given_once(route):
    source = planted(route)
    text = debugged(source, recorded(f"{route}-build"), reason="The Program failed: TypeError.")
    assert f"520 bytes of stores and 528 of loads a thread\n    {quoted(source, '__launch_bounds__')}" in text
    assert text.count(quoted(source, "int unused")) == text.count("spill") == 1


def test_the_host_compiler_and_ptxas_are_read():
    log = (
        "kernels.cu:3:10: fatal error: none.h: No such file or directory\n    3 | #include <none.h>\n"
        "ptxas error   : Entry function '_Z3bigPf' uses too much shared data (0x40000 bytes, 0xc000 max)\n"
        "ptxas fatal   : Ptx assembly aborted due to errors\n"
    )
    source = 'S = """\n#include <none.h>\n__global__ void big(float* x) {}\n"""\n'
    text = debugged(source, log)
    assert (
        f"directory\n    {quoted(source, 'none.h')}" in text and f"max)\n    {quoted(source, 'big')}" in text
    )
    assert "aborted" not in text


def test_a_cuda_problem_counts_the_lines_of_the_kernels_file():
    problem = read_kernel(EXAMPLES / "softmax.toml")
    kernel = (EXAMPLES / "softmax_by_warps.cu").read_text().replace("* scale;", "* scael;")
    message = 'kernel.cu(24): error: identifier "scael" is undefined\n'
    log = f"KernelError: nvcc cannot compile kernel.cu: {message}{message}  out[i] = scael;\n   ^\n"
    text = debugged(program_from_text(problem, kernel), log, problem)
    assert text == f'Compilers\n- error: identifier "scael" is undefined\n    {quoted(kernel, "scael")}'


def test_formatted_and_repeated_lines_are_told_apart():
    source = (
        'A = f"""\n__global__ void a(float* y) {{\n    y[0] = 1;\n    y[{N} + 1] = 2;\n}}\n"""\n'
        'B = ("__global__ void b(float* y) {\\n"\n     "    y[0] = 1;\\n"\n     "}\\n")\n'
    )
    a = ["", "__global__ void a(float* y) {", "y[0] = 1;", "y[64 + 1] = 2;", "}"]
    assert [listing(source).find(a, index) for index in (1, 2, 3)] == [2, 3, 4]
    assert listing(source).find(["__global__ void b(float* y) {", "y[0] = 1;", "}"], 1) == 8


def test_findings_and_hints_reach_the_agents_in_a_real_search(tmp_path):
    broken = FAST.replace("x.view", "xs.view")
    (problem := tmp_path / "problem.py").write_text(WASTEFUL)
    (start := tmp_path / "start.py").write_text(broken)
    replies = {"fixer": FAST, "optimizer": FAST + "\nrevised = True\n"}
    prompts = search_from(tmp_path, problem, start, replies, "--device", "cpu", "--hint", "Keep the view.")
    assert f"undefined name xs\n    {quoted(broken, 'xs.view')}" in prompts["fixer"]
    assert "Keep the view." in prompts["fixer"]
    assert "by torch.profiler" in prompts["optimizer"] and "aten::tanh" in prompts["optimizer"]
    assert "ms pass outside ops" in prompts["optimizer"]
