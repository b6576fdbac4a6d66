"""The fixer sees the reference, a broken Program and what the judge found, and returns a Program."""

from collections.abc import Sequence

from burnish.agents.prompts import Task, render
from burnish.core.feedback import Report
from burnish.core.query import Query
from burnish.core.verdict import Verdict
from burnish.llm.code import Code

_MOST_ERRORS = 12


def query(
    query_id: str, task: Task, code: Code, verdict: Verdict, reports: Sequence[Report] = (), plan: str = ""
) -> Query:
    # A result that is written in place is checked twice: as an output, and as a changed input.
    distinct = {(error.error, error.limit): error for error in reversed(verdict.errors)}
    errors = sorted(distinct.values(), key=lambda error: error.share, reverse=True)[:_MOST_ERRORS]
    return render(
        query_id, "fixer", task, code=code, verdict=verdict, errors=errors, reports=reports, plan=plan
    )
