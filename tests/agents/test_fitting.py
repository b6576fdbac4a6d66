"""Every prompt keeps to the token limit, and gives up the least important parts first."""

import dataclasses

import pytest

from burnish.agents import brainstormer, coder, fixer, optimizer, planner, summariser, verifier
from burnish.agents.fitting import PROMPT_TOKENS, estimated_tokens, fitted, part
from burnish.agents.prompts import Task
from burnish.agents.state import Agenda, Attempt, Review, State, Subtask, Turn
from burnish.agents.structured import Rejected
from burnish.core.feedback import CHANNELS, Passage, Report
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import OutputError, Verdict
from burnish.llm.code import Code
from tests.agents.test_prompts import FACTS, judged
from tests.problems.cuda.kernels import problem as kernel_problem


def code(name, lines):
    return "".join(f"        {name}_{n} = self.layers(hidden)\n" for n in range(lines))


DENSENET_SIZED, SWIN_SIZED, ENORMOUS = (Problem("big", code("reference", n)) for n in (126, 538, 20_000))
CALL = "    t0 = convolution(t0, w.weight_0, [[1, 1], [1, 1]], tile=[128, 32, 64])  # [10, 32, 56, 56]\n"
START = judged(code("support", 2000) + "def compute(w, x):\n" + CALL * 700, 10.0, origin="rules")
NOISE = "0x7f3a 1.25e-03 \u2713\n" * 20_000
REPORTS = [Report(channel, "id", f"{channel} found\n{NOISE}") for channel in CHANNELS]
ERRORS = tuple(OutputError(f"output[{n}]", "negated", "norm", 1.0, 0.5) for n in range(500))
WRONG = Verdict("wrong", NOISE, NOISE + "last words", ERRORS)


def worst_queries(problem, lines):
    task = Task(problem, FACTS, JudgeSettings(), START)
    seed, *others = (judged(problem.source + code(name, lines), 2.0) for name in ["seed", *"abcdefgh"])
    company = {"peers": others[:5], "inspirations": others[5:]}
    return [
        brainstormer.query("q", task, 10, REPORTS),
        optimizer.query("q", task, idea="Fuse. " * 330, reports=REPORTS),
        optimizer.query("q", task, seed=seed, reports=REPORTS, **company),
        fixer.query("q", task, Code(seed.program.source), WRONG, REPORTS),
    ]


def prose(prompt):
    """Its long lines outside quoted text, which are the instructions."""
    return {line for line in prompt.splitlines() if len(line) > 110 and line.endswith(".")}


@pytest.mark.parametrize("problem", [DENSENET_SIZED, SWIN_SIZED, ENORMOUS], ids=["densenet", "swin", "more"])
def test_the_worst_prompts_keep_the_limit_and_all_their_instructions(problem):
    small = worst_queries(Problem("small", "class Model: ...\n"), 1)
    for query, unhurt in zip(worst_queries(problem, 2000), small, strict=True):
        assert estimated_tokens(query.prompt) <= PROMPT_TOKENS
        assert prose(query.prompt) >= prose(unhurt.prompt) != set()
        assert query.prompt.splitlines()[-1].startswith("Reply with")
        assert query.prompt.count("\n```") % 2 == 0


@pytest.mark.parametrize("problem", [DENSENET_SIZED, SWIN_SIZED], ids=["densenet", "swin"])
def test_the_reference_and_the_program_in_hand_outlast_all_else(problem):
    *_, improving, fixing = queries = worst_queries(problem, 400)
    for query in queries:
        assert estimated_tokens(query.prompt) <= PROMPT_TOKENS
        assert problem.source in query.prompt
        assert all(f"{channel} found" in query.prompt for channel in CHANNELS)
    assert code("seed", 400).strip() in improving.prompt and "h_0 =" not in improving.prompt
    assert code("seed", 400).strip() in fixing.prompt and "last words" in fixing.prompt


@pytest.mark.parametrize("problem", [DENSENET_SIZED, SWIN_SIZED], ids=["densenet", "swin"])
def test_the_worst_prompts_of_the_planner_coder_and_verifier_keep_the_limit(problem):
    task, text, own = Task(problem, FACTS, JudgeSettings(), START), NOISE[:2000], code("own", 2000)
    review = Review("failed", "memory", text, text, "retry")
    attempt = Attempt(Code(own), dataclasses.replace(judged(own, 1), verdict=WRONG), REPORTS, review)
    agenda = Agenda(text, (Subtask(text[:100], *[text] * 5),) * 20, text)
    start, history = Attempt(Code(START.program.source), START, REPORTS), [Turn(text[:100], attempt)] * 15
    state = State(REPORTS, start, 5, agenda, current=attempt, history=history)
    passages, rejected = [Passage("guide.md", NOISE)] * 5, Rejected(NOISE, "it has no object")
    for query in (
        planner.query("q", task, state, "any", passages, rejected),
        coder.query("q", task, state, "any"),
        verifier.query("q", task, state, attempt, "any", passages, rejected),
    ):
        assert estimated_tokens(query.prompt) <= PROMPT_TOKENS
        assert "\nReply with" in query.prompt


def test_inspirations_go_before_peers():
    task = Task(DENSENET_SIZED, FACTS, JudgeSettings())
    seed, peer, *others = (judged(code(name, 700), 2.0) for name in ("seed", "peer", "x", "y", "z"))
    prompt = optimizer.query("q", task, seed=seed, peers=[peer], inspirations=others).prompt
    assert peer.program.source in prompt and "z_0 =" not in prompt


def test_kernels_and_summaries_keep_the_limit_too(tmp_path):
    task = Task(kernel_problem(tmp_path), FACTS, JudgeSettings())
    task = dataclasses.replace(task, start=judged(task.problem.source, 2.0))
    for query in (
        brainstormer.query("q", task, 3, REPORTS),
        optimizer.query("q", task, seed=task.start, reports=REPORTS, peers=[task.start] * 8),
        fixer.query("q", task, Code(code("kernel", 20_000)), WRONG, REPORTS),
        summariser.query("q", REPORTS[0]),
    ):
        assert estimated_tokens(query.prompt) <= PROMPT_TOKENS


@pytest.mark.parametrize(
    "text", ["x" * 10**6, "\u4e2d\ud800" * 10**5, "\n" * 10**5, "`" * 10**5], ids=range(4)
)
def test_any_text_can_be_shortened(text):
    prompt = fitted(["Before.\n", part(text), "\nAfter."])
    assert PROMPT_TOKENS / 2 < estimated_tokens(prompt) <= PROMPT_TOKENS
    assert prompt.startswith("Before.") and prompt.endswith("After.") and "left out" in prompt
