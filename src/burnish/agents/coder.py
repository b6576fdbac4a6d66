"""The Coder sees one subtask, the current code and the last feedback, and returns a Program."""

from burnish.agents.prompts import Task, render
from burnish.agents.state import State
from burnish.core.query import Query


def query(query_id: str, task: Task, state: State, language: str) -> Query:
    return render(query_id, "coder", task, state=state, language=language, teach_cublaslt=True)
