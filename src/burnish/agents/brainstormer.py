"""The brainstormer sees the reference, and returns ideas, best first."""

from burnish.agents.prompts import Task, render
from burnish.core.query import Query, Reply
from burnish.llm.prose import items

_LONGEST_IDEA = 2000


def query(query_id: str, task: Task, count: int) -> Query:
    return render(query_id, "brainstormer", task, count=count)


def ideas(reply: Reply, count: int) -> list[str]:
    return [idea[:_LONGEST_IDEA] for idea in items(reply.text)[:count]]
