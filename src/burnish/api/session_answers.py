"""What a session tells a coding agent. Every text has a limit, since it all enters the agent's context."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from burnish.agents.fitting import clipped
from burnish.core.program import Origin, Program
from burnish.core.result import Result, RunStatus
from burnish.core.verdict import Ratio, Status, Verdict

PAGE_CHARACTERS = 20_000
PAGE_ENTRIES = 30
_MOST_LINES = 8


def bounded(text: str, head: int, tail: int = 0) -> str:
    """JSON in UTF-8 cannot carry the lone surrogates that a Program's output may hold."""
    return clipped(text, head, tail).encode(errors="replace").decode()


@dataclass(frozen=True)
class Entry:
    """One Program of the Run. `speedup` is over eager."""

    id: str
    origin: Origin
    label: str
    status: Status | Literal["pending"]
    speedup: Ratio | None = None
    time_ms: float | None = None

    @classmethod
    def of(cls, program: Program, verdict: Verdict | None) -> Self:
        named = program.id, program.origin, bounded(program.label, 200)
        if verdict is None:
            return cls(*named, "pending")
        return cls(*named, verdict.status, (verdict.speedup or {}).get("eager"), verdict.time_ms)


@dataclass(frozen=True)
class Standing:
    """The open Run. `best` is null until a Program beats eager."""

    run: str
    problem: str
    device: str
    precision: str
    protocol: str
    inputs: str
    outputs: str
    programs: int
    best: Entry | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Briefing:
    """`task` holds the reference and the accuracy contract; `contract`, how to write and build a Program."""

    standing: Standing
    task: str
    contract: str


@dataclass(frozen=True)
class Judgement:
    """A Program's Verdict. `accuracy` sets each output's worst error against its limit."""

    program: Entry
    best: Entry | None
    reason: str = "It has not been judged yet. `finish` will judge it, and so will submitting it again."
    relative_error: float | None = None
    accuracy: tuple[str, ...] = ()
    log: str = ""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, program: Program, verdict: Verdict | None, best: Entry | None) -> Self:
        entry = Entry.of(program, verdict)
        if verdict is None:
            return cls(entry, best)
        worst = sorted(verdict.errors, key=lambda error: -error.share)[:_MOST_LINES]
        errors = (f"{x.output}, on {x.probe}: {x.measure} {x.error:.3g}, limit {x.limit:.3g}" for x in worst)
        relative = verdict.relative_error
        return cls(
            entry,
            best,
            bounded(verdict.reason, 1500, 500),
            relative if relative is not None and math.isfinite(relative) else None,
            tuple(bounded(text, 400) for text in errors),
            bounded(verdict.log, 1000, 4000),
            few(verdict.notes),
        )


@dataclass(frozen=True)
class Feedback:
    """Reports by channel. A channel with nothing to say is left out."""

    program: str
    reports: dict[str, str]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Listing:
    programs: tuple[Entry, ...]
    total: int
    next_offset: int | None


@dataclass(frozen=True)
class Page:
    """Part of a Program's source. `verdict` comes with the first page."""

    source: str
    first_line: int
    total_characters: int
    next_offset: int | None
    verdict: Judgement | None


@dataclass(frozen=True)
class Outcome:
    """The main figures of result.json. `speedup` is by baseline."""

    status: RunStatus
    reason: str
    origin: Origin
    applied: tuple[str, ...]
    model: str
    result: str
    speedup: dict[str, Ratio] = field(default_factory=dict)
    report: str | None = None

    @classmethod
    def of(cls, result: Result, model: Path, details: Path, report: Path) -> Self:
        reason, speedup = bounded(result.reason, 3000, 1000), result.speedup or {}
        page = str(report) if report.exists() else None
        return cls(
            result.status, reason, result.origin, result.applied, str(model), str(details), speedup, page
        )


def few(notes: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return tuple(bounded(note, 600) for note in notes[:_MOST_LINES])


def next_offset(offset: int, size: int, total: int) -> int | None:
    return offset + size if offset + size < total else None
