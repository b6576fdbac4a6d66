"""CUDAnalyst's planner sees a Program and the reports on it, and returns graded findings and steps."""

from burnish.agents.prompts import Task, render
from burnish.agents.state import Attempt
from burnish.core.query import Query, Reply
from burnish.llm.prose import whole_prose

MOST_WORDS = 300
_LONGEST_PLAN = 8000

GENERIC_PLAN = """\
Findings
- Blocking: anything that keeps the program from building, or from giving the right answer.
- Limiting: the part of the program that takes most of the time.
- Clean-up: work that is repeated or not needed.

Steps
1. Make sure that the program is correct.
2. Make its slowest part faster, in the usual ways for this hardware.
3. Remove what is not needed, and read the result once more."""
"""It has a plan's shape, and says nothing of any one Program."""


def query(query_id: str, task: Task, attempt: Attempt) -> Query:
    return render(query_id, "analyst", task, attempt=attempt, words=MOST_WORDS, language="any")


def plan(reply: Reply) -> str | None:
    """Only a model reads it, so any prose will do."""
    return whole_prose(reply, _LONGEST_PLAN)
