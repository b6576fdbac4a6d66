"""The Planner sees the reference, the device and their profile, and returns subtasks in order."""

import re
from collections.abc import Sequence
from typing import Any

from burnish.agents.prompts import Task, render
from burnish.agents.state import Agenda, State, Subtask
from burnish.agents.structured import Malformed, Rejected, lowered, object_in, text_at
from burnish.core.feedback import Passage
from burnish.core.query import Query, Reply

DEFAULT = Agenda(
    analysis="",
    subtasks=(Subtask("the whole", "Find what takes most of the time, and make that faster."),),
    strategy="Remove the largest cost first.",
)
_MOST_SUBTASKS = 5


def query(
    query_id: str,
    task: Task,
    state: State,
    language: str,
    passages: Sequence[Passage],
    rejected: Rejected | None,
) -> Query:
    # A subtask commonly takes three iterations: a draft, a repair and a revision.
    most = min(max(1, state.iterations_left // 3), _MOST_SUBTASKS)
    return render(
        query_id,
        "planner",
        task,
        state=state,
        language=language,
        passages=passages,
        rejected=rejected,
        most=most,
    )


def words(task: Task, state: State) -> str:
    """What to look up: the last bottleneck, the operations that the reference uses, and its profile."""
    reviews = [turn.attempt.review for turn in state.history if turn.attempt and turn.attempt.review]
    lately = [f"{review.bottleneck} {review.evidence}" for review in reviews[-1:]]
    if task.problem.kind == "cuda":
        operations = ["kernel coalescing shared memory warp occupancy"]
    else:
        operations = [
            "fusion launch overhead",
            *re.findall(r"\b(?:nn|F|torch)\.(\w+)\(", task.problem.source),
        ]
    profiles = [report.text[:1000] for report in state.reference if report.channel == "profiler"]
    return " ".join(dict.fromkeys([*lately, *operations, *profiles]))


def agenda(reply: Reply) -> Agenda:
    data = object_in(reply, "subtasks")
    if not isinstance(data["subtasks"], list) or not data["subtasks"]:
        raise Malformed('"subtasks" must be a list of one or more objects')
    subtasks = [_subtask(entry, number) for number, entry in enumerate(data["subtasks"], 1)]
    return Agenda(text_at(data, "analysis"), _ordered(subtasks, data.get("order")), text_at(data, "strategy"))


def _subtask(entry: Any, number: int) -> Subtask:
    if not isinstance(entry, dict):
        raise Malformed(f'subtask {number} must be an object with "name" and "purpose"')
    data, where = lowered(entry), f" of subtask {number}"
    name, purpose = (text_at(data, key, where=where, required=True) for key in ("name", "purpose"))
    details = (text_at(data, key, where=where) for key in ("inputs", "outputs", "library", "notes"))
    return Subtask(_short(name), purpose, *details)


def _ordered(subtasks: list[Subtask], order: Any) -> tuple[Subtask, ...]:
    """Those that `order` leaves out come last, as they are listed."""
    by_name = {subtask.name: subtask for subtask in subtasks}
    if len(by_name) < len(subtasks):
        raise Malformed("two subtasks have the same name")
    if order is None:
        return tuple(subtasks)
    if not isinstance(order, list) or not all(isinstance(name, str) for name in order):
        raise Malformed('"order" must be a list of the subtasks\' names')
    names = [_short(name) for name in order]
    if unknown := [name for name in names if name not in by_name]:
        raise Malformed(f'"order" names {unknown[0]!a}, which is no subtask')
    return tuple(by_name[name] for name in dict.fromkeys([*names, *by_name]))


def _short(name: str) -> str:
    return " ".join(name.split())[:100]
