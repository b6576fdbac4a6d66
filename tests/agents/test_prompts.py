import dataclasses
import itertools
import math

import pytest

from burnish.agents import brainstormer, fixer, optimizer
from burnish.agents.prompts import Task, fenced
from burnish.core.feedback import Report
from burnish.core.problem import Environment, Facts, Problem
from burnish.core.program import Program
from burnish.core.query import Reply
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged, OutputError, Ratio, Verdict
from burnish.llm.code import Code

PROBLEM = Problem("tiny", "class Model:\n    braces = '{{ kept }}'\n")
CPU = Environment("cpu", "Some CPU", "2.13.0")
GPU = Environment("cuda", "Some GPU", "2.13.0", "3.6.0")
FACTS = Facts(GPU, ("float32[8, 128]",), ("float32[8, 10]",), state=("hidden",))
TASK = Task(PROBLEM, FACTS, JudgeSettings())
FAILED = Verdict("failed", "NameError: y")


def judged(source, speed, **more):
    verdict = Verdict("correct", "", time_ms=0.25, speedup={"eager": Ratio(speed, speed, speed)})
    return Judged(Program(source, **more), verdict)


def every_query(task):
    return [
        brainstormer.query("a", task, 3),
        optimizer.query("b", task),
        optimizer.query("c", task, idea="Fuse."),
        optimizer.query("d", task, seed=judged("seed = 1", 1.5)),
        fixer.query("e", task, Code("y"), FAILED),
    ]


@pytest.mark.parametrize(
    ("machine", "precision", "start"),
    list(itertools.product([CPU, GPU], ["native", "fp16", "bf16"], [None, judged("fast = 1", 2.0)])),
)
def test_every_role_is_told_the_problem_the_machine_and_the_contract(machine, precision, start):
    facts = dataclasses.replace(FACTS, environment=machine)
    for query in every_query(Task(PROBLEM, facts, JudgeSettings(precision=precision, atol=0.0), start)):
        for fact in (
            PROBLEM.source,
            machine.device_name,
            "2.13.0",
            "[8, 128]",
            "[8, 10]",
            "hidden",
            "atol=0.0",
        ):
            assert fact in query.prompt
        assert ("CUDA graph" in query.prompt) == machine.on_gpu
        assert (f"may compute those in {precision}" in query.prompt) == (precision != "native")
        assert ("load_state_dict" in query.prompt) == (query.role != "brainstormer")


def test_a_huge_start_is_shown_in_part_and_only_until_there_is_a_seed():
    source = PROBLEM.source + "first = 0\n" + "middle = 0\n" * 50_000 + "class ModelNew: ...\n"
    task = dataclasses.replace(TASK, start=judged(source, 2.5, steps=("fold-norms",)))
    first = optimizer.query("q", task, idea="Fuse.").prompt
    for part in ("first = 0", "class ModelNew: ...", "left out", "2.50 times", "fold-norms", "Fuse."):
        assert part in first
    assert (first.count(PROBLEM.source), len(first) < 25_000) == (1, True)
    later = optimizer.query("q", task, seed=judged("seed = 1", 1.5)).prompt
    assert [part in later for part in ("seed = 1", "1.50 times", "2.50 times", "middle")] == [1, 1, 1, 0]


def test_the_fixer_sees_the_reason_the_end_of_the_log_and_the_worst_errors():
    errors = [OutputError(f"out{n}", "negated", "norm", n, 0.5) for n in (*range(100), math.inf)]
    verdict = Verdict("wrong", "Too far off.", "noise\n" * 100_000 + "last words", tuple(errors))
    prompt = fixer.query("q", TASK, Code("broken = 1", cut_off=True, elided=True), verdict).prompt
    for part in (
        "broken = 1",
        "Too far off.",
        "last words",
        "| out99 | negated | norm | 99 | 0.5 |",
        "outinf",
    ):
        assert part in prompt
    assert "ran out of tokens" in prompt
    assert "Write that code out" in prompt
    assert len(prompt) < 20_000


def test_quoted_code_cannot_close_its_fence():
    assert fenced("a ``` b\n", "python") == "````python\na ``` b\n````"


def test_no_more_ideas_are_taken_than_were_asked_for():
    assert brainstormer.ideas(Reply("1. a\n2. b\n3. c"), 2) == ["a", "b"]


def test_a_live_module_is_described_as_it_is_built_and_called():
    live = dataclasses.replace(PROBLEM, harness="def compare_outputs(a, b): 'unseen'")
    facts = dataclasses.replace(FACTS, inputs=("attention_mask=int64[1, 128] on cuda",))
    prompt = optimizer.query("q", Task(live, facts, JudgeSettings())).prompt
    for part in ("ModelNew().eval()", "**keyword_inputs", "passed by keyword", "user's own function"):
        assert part in prompt
    assert "get_init_inputs" not in prompt and "unseen" not in prompt


def test_the_rules_program_is_shown_by_what_it_runs_in_each_call():
    source = (
        "def support(): ...\n\n\ndef compute(w, x):\n    t0 = x + 1\n    return t0\n\n\nclass ModelNew: ...\n"
    )
    task = dataclasses.replace(TASK, start=judged(source, 2.5))
    for query in (optimizer.query("q", task), brainstormer.query("q", task, 3)):
        assert "```python\ndef compute(w, x):\n    t0 = x + 1\n    return t0\n```" in query.prompt
        assert "def support" not in query.prompt


def test_a_report_follows_the_source_that_it_describes():
    reports, seed = [Report("profiler", "", "THE REPORT")], judged("seed = 1", 1.5)
    begun = dataclasses.replace(TASK, start=judged("start = 1", 2.0))
    for query, source in [
        (brainstormer.query("q", TASK, 3, reports), "{{ kept }}"),
        (optimizer.query("q", TASK, reports=reports), "{{ kept }}"),
        (brainstormer.query("q", begun, 3, reports), "start = 1"),
        (optimizer.query("q", begun, reports=reports), "start = 1"),
        (optimizer.query("q", begun, seed=seed, reports=reports, peers=[judged("peer = 1", 2)]), "seed = 1"),
        (fixer.query("q", begun, Code("broken = 1"), FAILED, reports), "broken = 1"),
    ]:
        before, _ = query.prompt.split("THE REPORT")
        assert source in before.rpartition("```python")[2]


def test_line_numbers_count_the_pasted_reference():
    source = PROBLEM.source + "\n\nclass ModelNew(Model): ...\n"
    line = source.splitlines().index("class ModelNew(Model): ...") + 1
    assert f"the first line below is line {line}." in fixer.query("q", TASK, Code(source), FAILED).prompt


@pytest.mark.parametrize(
    ("judge", "parts"),
    [
        (JudgeSettings(protocol="pike"), ["rtol of 0.01, on 1 draw ", "eval mode", "one seed"]),
        (JudgeSettings(protocol="kernelbench"), ["rtol of 0.0001", "5 draws", "training mode", "one seed"]),
        (JudgeSettings(protocol="kernelbench", precision="fp16"), ["rtol of 0.01, on 5 draws"]),
    ],
)
def test_under_a_papers_protocol_its_check_is_described_and_the_contract_is_not(judge, parts):
    for query in every_query(Task(PROBLEM, FACTS, judge)):
        assert [part for part in parts if part not in query.prompt] == []
        assert "in float64" not in query.prompt and "negated" not in query.prompt
