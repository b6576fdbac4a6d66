"""The brainstormer sees the reference, and returns ideas, best first."""

from collections.abc import Sequence

from burnish.agents.prompts import Task, render
from burnish.core.feedback import Report
from burnish.core.query import Query, Reply
from burnish.llm.prose import items

_LONGEST_IDEA = 2000


def query(query_id: str, task: Task, count: int, reports: Sequence[Report] = ()) -> Query:
    """`reports` describe the task's start, or else the reference."""
    return render(query_id, "brainstormer", task, count=count, reports=reports)


def ideas(reply: Reply, count: int) -> list[str]:
    return [idea[:_LONGEST_IDEA] for idea in items(reply.text)[:count]]
