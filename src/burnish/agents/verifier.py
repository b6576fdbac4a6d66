"""The Verifier sees a Program's Verdict and reports, and returns a diagnosis, one change and a route."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from burnish.agents.prompts import Task, render
from burnish.agents.state import Attempt, Bottleneck, Review, Route, State, Status
from burnish.agents.structured import Malformed, Rejected, choice_at, object_in, text_at
from burnish.core.feedback import Channel, Passage
from burnish.core.query import Query, Reply
from burnish.core.verdict import Verdict

_REPAIR = "Repair the fault that the checks found."
_SPEED_UP = "Find what takes most of the time, and make that faster."


def channels(verdict: Verdict) -> tuple[Channel, ...]:
    return ("profiler", "analyzer", "notes") if verdict.correct else ("debugger", "notes")


def query(
    query_id: str,
    task: Task,
    state: State,
    attempt: Attempt,
    language: str,
    passages: Sequence[Passage],
    rejected: Rejected | None,
) -> Query:
    values = {"language": language, "passages": passages, "rejected": rejected}
    return render(query_id, "verifier", task, state=state, attempt=attempt, **values)


def words(state: State, attempt: Attempt) -> str:
    """What to look up: the subtask, and the fault or the profile."""
    verdict = attempt.judged.verdict
    fault = [] if verdict.correct else [verdict.reason[:500], verdict.log[-500:]]
    found = [report.text[:2000] for report in attempt.reports if report.channel in ("debugger", "profiler")]
    return " ".join([state.subtask.name, state.subtask.library, *fault, *found])


def review(reply: Reply) -> Review:
    data = object_in(reply, "status")
    status, route = choice_at(data, "status", get_args(Status)), choice_at(data, "route", get_args(Route))
    if isinstance(data.get("change"), list) and len(data["change"]) > 1:
        raise Malformed('"change" must be exactly one change, not a list of them')
    return Review(
        status,
        choice_at(data, "bottleneck", get_args(Bottleneck)),
        text_at(data, "evidence"),
        text_at(data, "change", required=route != "next"),
        route,
    )


def default(state: State, attempt: Attempt) -> Review:
    """The Review that follows from the Verdict alone."""
    if not attempt.judged.verdict.correct:
        return Review("failed", "none", "", _REPAIR, "retry")
    if state.wins(attempt.judged):
        return Review("good", "none", "", "", "next")
    return Review("slow", "none", "", _SPEED_UP, "optimize")


def overruled(review: Review, verdict: Verdict) -> Review:
    """Only the judge says whether a Program is correct."""
    if verdict.correct:
        if review.route == "next" and review.status != "failed":
            return replace(review, status="good")
        return replace(review, status="slow", change=review.change or _SPEED_UP, route="optimize")
    if review.status != "failed":  # Its advice is for a Program that works.
        return Review("failed", "none", "", _REPAIR, "retry")
    return replace(review, change=review.change or _REPAIR, route="retry")
