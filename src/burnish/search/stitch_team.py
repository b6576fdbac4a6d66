"""StitchCUDA's three agents at work in a Lab.

The tools report on a Program as soon as it is judged. So a Run that waits for reply files needs
its device after a Coder's reply, and never after a Planner's or a Verifier's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from burnish.agents import coder, planner, verifier
from burnish.agents.state import Agenda, Attempt, Review, State
from burnish.agents.structured import Malformed, Rejected
from burnish.core.protocols import Lab
from burnish.core.query import Query, Reply
from burnish.core.settings import StitchSettings
from burnish.core.verdict import Judged
from burnish.llm.code import Code
from burnish.llm.prose import answer
from burnish.search.frame import Frame, as_written
from burnish.search.gathering import gathered
from burnish.search.memo import remembered
from burnish.search.reports import reports_on

T = TypeVar("T")

JSON_RETRIES = 2


class Team:
    def __init__(self, lab: Lab, start: Judged | None, settings: StitchSettings) -> None:
        self._lab, self._settings = lab, settings
        self._frame = Frame(lab, start, repairs=0)
        self._task = self._frame.task
        self._language = settings.language if lab.facts.environment.on_gpu else "any"

    async def study(self, place: str) -> State:
        self._lab.announce("StitchCUDA: profiling")
        lab, start, reader = self._lab, self._task.start, f"{place}-plan"
        reference, of_start = await gathered(
            [
                reports_on(lab, None, reader=reader),
                reports_on(lab, start, ["profiler"] if start else [], reader),
            ]
        )
        attempt = Attempt(self._code_of(start), start, of_start) if start else None
        return State(reference, attempt, self._settings.iterations)

    async def edits(self, place: str) -> list[Attempt]:
        edits = await self._lab.edits(place)
        return await gathered(self._examine(f"{place}-code", self._code_of(one), one) for one in edits)

    async def plan(self, place: str, state: State) -> Agenda:
        self._lab.announce("StitchCUDA: planning")
        key = f"{place}-plan"

        async def ask() -> Agenda | None:
            passages = await self._lab.look_up(key, planner.words(self._task, state))
            query = partial(
                planner.query, task=self._task, state=state, language=self._language, passages=passages
            )
            return await self._read(key, query, planner.agenda)

        return await remembered(self._lab, key, Agenda, ask) or planner.DEFAULT

    async def code(self, place: str, state: State) -> Attempt | None:
        label = f"StitchCUDA iteration {len(state.history) + 1}"
        self._lab.announce(label)
        key = f"{place}-code"

        async def query() -> Query:
            return coder.query(key, self._task, state, self._language)

        if not (code := await self._frame.write(key, query)):
            return None
        parent = state.current or state.start
        judged = await self._frame.judge(code, key, label, parent.judged if parent else None)
        if state.iterations_left == 1:  # Nobody would read its reports.
            return Attempt(code, judged, ())
        return await self._examine(f"{place}-verify", code, judged)

    async def verify(self, place: str, state: State, attempt: Attempt) -> Attempt:
        key = f"{place}-verify"

        async def ask() -> Review | None:
            passages = await self._lab.look_up(key, verifier.words(state, attempt))
            query = partial(
                verifier.query,
                task=self._task,
                state=state,
                attempt=attempt,
                language=self._language,
                passages=passages,
            )
            return await self._read(key, query, verifier.review)

        review = await remembered(self._lab, key, Review, ask) or verifier.default(state, attempt)
        return replace(attempt, review=verifier.overruled(review, attempt.judged.verdict))

    async def _examine(self, reader: str, code: Code, judged: Judged) -> Attempt:
        channels = verifier.channels(judged.verdict)
        return Attempt(code, judged, await reports_on(self._lab, judged, channels, reader))

    async def _read(self, key: str, query: Callable[..., Query], read: Callable[[Reply], T]) -> T | None:
        """Asks again, with the cause, while the reply is malformed. None if it stays so."""
        rejected = None
        for retry in range(JSON_RETRIES + 1):
            reply = await self._lab.ask(query(f"{key}-again{retry}" if retry else key, rejected=rejected))
            try:
                return read(reply)
            except Malformed as error:
                rejected = Rejected(answer(reply.text), str(error))
        return None

    def _code_of(self, judged: Judged) -> Code:
        return as_written(judged.program, self._task.problem)
