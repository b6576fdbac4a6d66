"""The frame that PIKE's searches share: a library, prompts from seeds, and evaluation with repair.

A Strategy on this frame only chooses seeds. All that it does is named by its place in the search,
never by the order in which calls end, so a resumed search finds its answers in the journal.
"""

import asyncio
import bisect
import contextlib
import functools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from burnish.agents import brainstormer, fixer, optimizer
from burnish.agents.prompts import Task
from burnish.core.feedback import Channel, Report
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.protocols import Lab
from burnish.core.query import Query, Reply
from burnish.core.verdict import Judged
from burnish.llm.code import Code, find_code, find_cuda
from burnish.problems.cuda import kernel_in, program_from_text
from burnish.search.gathering import gathered
from burnish.search.memo import remembered
from burnish.search.reports import reports_on


@dataclass(frozen=True)
class Candidate:
    """A Program yet to be written: from a seed, from an idea, or from the reference alone."""

    id: str
    label: str
    idea: str | None = None
    seed: Judged | None = None
    peers: tuple[Judged, ...] = ()
    """Shown beside the seed for crossover, like `inspirations`."""
    inspirations: tuple[Judged, ...] = ()


class Library:
    """Correct Programs, each once. Of two that are equally fast, the earlier ranks first."""

    def __init__(self, judged: Iterable[Judged] = ()) -> None:
        self._ids: set[str] = set()
        self._ranked: list[Judged] = []
        self.add(judged)

    def add(self, judged: Iterable[Judged]) -> None:
        for one in judged:
            if one.program.id not in self._ids:
                self._ids.add(one.program.id)
                bisect.insort(self._ranked, one, key=lambda other: -other.speed)

    def fastest(self, count: int) -> list[Judged]:
        return self._ranked[:count]


class Frame:
    def __init__(self, lab: Lab, start: Judged | None, repairs: int) -> None:
        self._lab = lab
        self._repairs = repairs
        self.task = Task.of(lab, start)
        self._judging: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reporting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # If all candidates started at once, a small budget would go on first drafts and none on repairs.
        queries_a_candidate = 2 if repairs else 1
        self._lanes = asyncio.Semaphore(max(1, lab.settings.budget.max_queries // queries_a_candidate))

    async def brainstorm(self, query_id: str, count: int) -> list[str]:
        query = brainstormer.query(query_id, self.task, count, await self._reports_for(query_id, None))
        return brainstormer.ideas(await self._lab.ask(query), count)

    async def develop_all(self, candidates: Sequence[Candidate]) -> list[Judged]:
        """The correct Programs that come of the candidates, in the candidates' order."""
        return [judged for judged in await gathered(map(self.develop, candidates)) if judged]

    async def develop(self, candidate: Candidate) -> Judged | None:
        """Has the candidate written, judged and, while it is broken, repaired. None if it stays broken."""
        async with self._lanes:
            if not (code := await self.write(candidate.id, lambda: self._to_draft(candidate))):
                return None
            judged = await self.judge(code, candidate.id, candidate.label, candidate.seed or self.task.start)
            return await self.repair(candidate, judged, code)

    async def repair(self, candidate: Candidate, judged: Judged, code: Code | None = None) -> Judged | None:
        """The Program if it is correct, or else what the fixer makes of it. `code` is from its reply."""
        code = code or as_written(judged.program, self.task.problem)
        for repair in range(1, self._repairs + 1):
            if judged.verdict.correct:
                break
            query_id = f"{candidate.id}-fix{repair}"
            if repaired := await self.write(
                query_id, functools.partial(self._to_fix, query_id, code, judged)
            ):
                code = repaired
                judged = await self.judge(code, query_id, f"{candidate.label}, repair {repair}", judged)
        return judged if judged.verdict.correct else None

    async def write(self, query_id: str, query: Callable[[], Awaitable[Query]]) -> Code | None:
        async def ask_and_read() -> Code | None:
            return code_in(await self._lab.ask(await query()), self.task.problem)

        return await remembered(self._lab, query_id, Code, ask_and_read)

    async def judge(self, code: Code, query_id: str, label: str, parent: Judged | None) -> Judged:
        problem, parent_id = self.task.problem, parent.program.id if parent else None
        source = program_from_text(problem, code.source) if problem.kind == "cuda" else code.source
        program = Program(source, "agent", label, parent=parent_id, query=query_id)
        # Models repeat themselves. Keyed by its source, a repeat gets the first Verdict from the journal.
        async with self._judging[program.id]:
            (judged,) = await self._lab.judge(f"agent/{program.id}", [program])
        return judged

    async def _to_draft(self, candidate: Candidate) -> Query:
        return optimizer.query(
            candidate.id,
            self.task,
            idea=candidate.idea,
            seed=candidate.seed,
            reports=await self._reports_for(candidate.id, candidate.seed),
            peers=candidate.peers,
            inspirations=candidate.inspirations,
            has_fixer=self._repairs > 0,
        )

    async def _to_fix(self, query_id: str, code: Code, judged: Judged) -> Query:
        reports = await self._reports(query_id, judged, ("debugger", "notes"))
        return fixer.query(query_id, self.task, code, judged.verdict, reports)

    async def _reports_for(self, reader: str, seed: Judged | None) -> tuple[Report, ...]:
        if seed:
            return await self._reports(reader, seed, ("analyzer", "profiler", "notes"))
        return await self._reports(reader, self.task.start, ("profiler", "notes"))

    async def _reports(
        self, reader: str, judged: Judged | None, channels: Sequence[Channel]
    ) -> tuple[Report, ...]:
        # Siblings take turns, so that the tools run for the first and the journal answers the others.
        async with self._reporting[judged.program.id if judged else ""]:
            return await reports_on(self._lab, judged, channels, reader)


def code_in(reply: Reply, problem: Problem) -> Code | None:
    if problem.kind == "cuda":
        return find_cuda(reply, kernel_in(problem.source).spec.kernel)
    return find_code(reply, problem.source)


def as_written(program: Program, problem: Problem) -> Code:
    """In the form in which agents write theirs."""
    if problem.kind == "cuda":
        # A bad launch line, or a broken edit, leaves no kernel to find.
        with contextlib.suppress(KeyError, SyntaxError, ValueError):
            return Code(kernel_in(program.source).text)
    return Code(program.source)
