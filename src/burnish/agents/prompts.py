"""Renders a role's prompt from the Jinja file beside it."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import jinja2

from burnish.core.problem import Facts, Problem
from burnish.core.query import Query
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged
from burnish.llm.code import without_reference


@dataclass(frozen=True)
class Task:
    """What every role is told."""

    problem: Problem
    facts: Facts
    judge: JudgeSettings
    start: Judged | None = None
    """The best Program from before the agents, if one beat the reference."""


def render(query_id: str, role: str, task: Task, **values: Any) -> Query:
    prompt = (
        _environment()
        .get_template(f"{role}.md.jinja")
        .render(
            problem=task.problem,
            facts=task.facts,
            machine=task.facts.environment,
            judge=task.judge,
            start=task.start,
            own_part=functools.partial(without_reference, reference=task.problem.source),
            **values,
        )
    )
    return Query(query_id, role, prompt)


def fenced(text: str, language: str = "") -> str:
    """A code block whose fence is longer than any inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10)).rstrip()}\n{fence}"


def clipped(text: str, head: int, tail: int) -> str:
    """At most about `head` characters from the start and `tail` from the end."""
    if len(text) <= head + tail:
        return text
    start, end = text[:head], text[len(text) - tail :]
    start, end = start.rpartition("\n")[0] or start, end.partition("\n")[2] or end
    return f"{start}\n[{len(text) - len(start) - len(end):,} characters left out]\n{end}"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("burnish.agents", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"fenced": fenced, "clipped": clipped}
    return environment
