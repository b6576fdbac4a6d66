"""The one state that StitchCUDA's Planner, Coder and Verifier share."""

from dataclasses import dataclass, field
from typing import Literal

from burnish.core.feedback import Report
from burnish.core.verdict import Judged
from burnish.llm.code import Code

Status = Literal["failed", "slow", "good"]
Bottleneck = Literal["memory", "compute", "occupancy", "stalls", "none"]
Route = Literal["retry", "optimize", "next"]
Cause = Literal["loses", "failures", "stall"]


@dataclass(frozen=True)
class Subtask:
    name: str
    purpose: str
    inputs: str = ""
    outputs: str = ""
    library: str = ""
    notes: str = ""


@dataclass(frozen=True)
class Agenda:
    """What the Planner returns."""

    analysis: str
    subtasks: tuple[Subtask, ...]
    """In the order in which to do them."""
    strategy: str


@dataclass(frozen=True)
class Review:
    """What the Verifier returns."""

    status: Status
    bottleneck: Bottleneck
    evidence: str
    change: str
    route: Route


@dataclass(frozen=True)
class Attempt:
    """A Program with all that is known of it, so that no feedback is shown beside other code."""

    code: Code
    judged: Judged
    reports: tuple[Report, ...]
    review: Review | None = None


@dataclass(frozen=True)
class Turn:
    """One iteration. It has no Attempt if the Coder's reply held no code."""

    subtask: str
    attempt: Attempt | None


@dataclass
class State:
    reference: tuple[Report, ...]
    start: Attempt | None
    iterations_left: int
    agenda: Agenda | None = None
    done: int = 0
    """How many of the agenda's subtasks are finished."""
    current: Attempt | None = None
    best: Attempt | None = None
    """The fastest correct Program of the Coder or of a person."""
    history: list[Turn] = field(default_factory=list)
    streak: list[Turn] = field(default_factory=list)
    """The turns since the subtask, the agenda or a person's edit last changed the work."""
    replans: int = 0
    replan_for: Cause | None = None

    @property
    def subtask(self) -> Subtask:
        assert self.agenda is not None
        return self.agenda.subtasks[self.done]

    @property
    def is_finished(self) -> bool:
        return self.agenda is not None and self.done == len(self.agenda.subtasks)

    @property
    def winner(self) -> Judged | None:
        entrants = [attempt.judged for attempt in (self.start, self.best) if attempt]
        return max(entrants, key=lambda judged: judged.speed, default=None)

    def wins(self, judged: Judged) -> bool:
        """Whether it is measurably faster than the reference, and faster than the search's start."""
        return judged.beats(None) and not (self.start and self.start.judged.speed >= judged.speed)

    def follow(self, agenda: Agenda) -> None:
        self.agenda, self.done, self.streak, self.replan_for = agenda, 0, [], None

    def take_edit(self, edit: Attempt) -> None:
        self._work_on(edit)
        self.streak = []

    def record(self, attempt: Attempt | None) -> None:
        turn = Turn(self.subtask.name, attempt)
        self.history.append(turn)
        self.streak.append(turn)
        self.iterations_left -= 1
        if attempt:
            self._work_on(attempt)

    def advance(self) -> None:
        self.done, self.streak = self.done + 1, []

    def replan(self, cause: Cause) -> None:
        """The new agenda starts from the best code, not from the dead end."""
        self.replans, self.replan_for, self.current = self.replans + 1, cause, self.best

    def _work_on(self, attempt: Attempt) -> None:
        self.current = attempt
        if attempt.judged.verdict.correct and not (
            self.best and self.best.judged.speed >= attempt.judged.speed
        ):
            self.best = attempt
