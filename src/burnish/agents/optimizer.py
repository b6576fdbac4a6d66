"""The optimizer sees the reference with an idea or a seed, and returns a Program."""

from collections.abc import Sequence

from burnish.agents.prompts import Task, render
from burnish.core.feedback import Report
from burnish.core.query import Query
from burnish.core.verdict import Judged


def query(
    query_id: str,
    task: Task,
    *,
    idea: str | None = None,
    seed: Judged | None = None,
    reports: Sequence[Report] = (),
    peers: Sequence[Judged] = (),
    inspirations: Sequence[Judged] = (),
    has_fixer: bool = True,
    plan: str = "",
) -> Query:
    """`reports` describe the seed, or else the task's start, or else the reference."""
    return render(
        query_id,
        "optimizer",
        task,
        idea=idea,
        seed=seed,
        reports=reports,
        peers=peers,
        inspirations=inspirations,
        has_fixer=has_fixer,
        plan=plan,
    )
