"""The optimizer sees the reference and one idea or one seed, and returns a Program."""

from burnish.agents.prompts import Task, render
from burnish.core.query import Query
from burnish.core.verdict import Judged


def query(query_id: str, task: Task, *, idea: str | None = None, seed: Judged | None = None) -> Query:
    return render(query_id, "optimizer", task, idea=idea, seed=seed)
