"""Renders a role's prompt from the Jinja file beside it, within the token limit."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import jinja2

from burnish.agents.fitting import clipped, fitted, part
from burnish.agents.processor import instruction_set
from burnish.core.papers import PAPER_CHECKS
from burnish.core.problem import WEIGHTS, Facts, Problem
from burnish.core.protocols import Lab
from burnish.core.query import Query
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged
from burnish.llm.code import without_reference
from burnish.problems.cuda import kernel_in
from burnish.problems.cuda.launch_line import launch_line

_COMPUTE = re.compile(r"^def compute(?:_\w+)?\(w\b.*\n(?: .*\n?)+", re.MULTILINE)


@dataclass(frozen=True)
class Task:
    """What every role is told."""

    problem: Problem
    facts: Facts
    judge: JudgeSettings
    start: Judged | None = None
    """The best Program from before the agents, if one beat the reference."""

    @staticmethod
    def of(lab: Lab, start: Judged | None) -> "Task":
        worth_beating = start and start.verdict.correct and start.program.origin != "reference"
        return Task(lab.problem, lab.facts, lab.settings.judge, start if worth_beating else None)


def render(query_id: str, role: str, task: Task, **values: Any) -> Query:
    kernel = kernel_in(task.problem.source) if task.problem.kind == "cuda" else None
    pieces = (
        templates()
        .select_template([f"{task.problem.kind}/{role}.md.jinja", f"{role}.md.jinja"])
        .generate(
            problem=task.problem,
            kernel=kernel,
            facts=task.facts,
            has_keywords=any(re.match(r"\w+=", text) for text in task.facts.inputs),
            has_compare="compare_outputs" in task.problem.source + task.problem.harness,
            has_weights=WEIGHTS in task.problem.files,
            paper_checks=PAPER_CHECKS,
            machine=task.facts.environment,
            instruction_set=instruction_set(task.facts.environment, task.judge),
            judge=task.judge,
            start=task.start,
            own_part=functools.partial(without_reference, reference=task.problem.source),
            fast_path=fast_path,
            **values,
        )
    )
    return Query(query_id, role, fitted(pieces))


def fenced(text: str, language: str = "") -> str:
    """A code block whose fence is longer than any inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10)).rstrip()}\n{fence}"


def fast_path(source: str) -> str:
    """The `compute` functions of a Program of the rules. The rest of it is support code."""
    return "\n".join(_COMPUTE.findall(source))


def library(package: str, folder: str) -> jinja2.Environment:
    """The templates in a package's folder, set up so that `fitted` can shorten what they quote."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=part,
        keep_trailing_newline=True,
    )
    environment.filters |= {"fenced": fenced, "clipped": clipped, "worth": part}
    return environment


@functools.cache
def templates() -> jinja2.Environment:
    environment = library("burnish.agents", ".")
    environment.filters |= {"kernel_in": kernel_in, "launch_line": launch_line}
    return environment
