"""The Queries for one frozen Program: its summaries, a plan for each cell, and the children."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from burnish.agents import analyst, summariser
from burnish.core.feedback import Channel, Report
from burnish.core.query import Query, Reply
from burnish.llm.code import Code
from burnish.search.frame import code_in
from burnish.search.gathering import gathered
from burnish.search.reports import summary_id
from burnish.studies.attribution.cases import Case
from burnish.studies.attribution.cells import Cell, cells_for, fullest, subset_name
from burnish.studies.attribution.settings import Design

Ask = Callable[[Query], Awaitable[Reply]]


@dataclass(frozen=True)
class Need:
    query: str
    role: str
    is_code: bool = False


@dataclass(frozen=True)
class Litter:
    children: dict[str, list[Code | None]]
    """By cell. None where the plan or the reply was unusable."""
    unusable: int


class Brood:
    """A Query's id follows from its place alone, so cells share a plan, and a resume finds its replies."""

    def __init__(self, case: Case, peer: Case | None, design: Design, transfer: bool) -> None:
        """`peer` lends its plan to the control that shows another Program's."""
        self.case, self._peer, self._design = case, peer, design
        self._cells = cells_for(tuple(case.reports), design, transfer, peer is not None)
        self._unusable: set[str] = set()

    def queries(self) -> Iterator[Need]:
        """Each that it may ask, some more than once."""
        for name, cell in self._cells.items():
            if planned := self._planned(cell):
                yield Need(_plan_id(*planned), planned[1].planner)
            for case, shown in filter(None, [(self.case, cell), planned]):
                if shown.form == "summary":
                    yield from (Need(summary_id(case.reports[x]), "summariser") for x in shown.channels)
            yield from (Need(query_id, cell.coder, is_code=True) for query_id in self._child_ids(name, cell))

    async def raised(self, ask: Ask) -> Litter:
        found = await gathered(self._children(ask, name, cell) for name, cell in self._cells.items())
        return Litter(dict(zip(self._cells, found, strict=True)), len(self._unusable))

    async def _children(self, ask: Ask, name: str, cell: Cell) -> list[Code | None]:
        reports = await self._reports(ask, self.case, cell)
        plan = analyst.GENERIC_PLAN if cell.plan == "generic" else ""
        if (planned := self._planned(cell)) and not (plan := await self._plan(ask, *planned)):
            return [None] * self._design.samples
        prompt = self.case.child_prompt(reports, plan)

        async def child(query_id: str) -> Code | None:
            if not (code := code_in(await ask(Query(query_id, cell.coder, prompt)), self.case.task.problem)):
                self._unusable.add(query_id)
            return code

        return await gathered(map(child, self._child_ids(name, cell)))

    async def _plan(self, ask: Ask, case: Case, cell: Cell) -> str:
        query = case.plan_query(_plan_id(case, cell), cell.planner, await self._reports(ask, case, cell))
        if not (plan := analyst.plan(await ask(query))):
            self._unusable.add(query.id)
        return plan or ""

    async def _reports(self, ask: Ask, case: Case, cell: Cell) -> tuple[Report, ...]:
        async def shown(channel: Channel) -> Report:
            report = case.reports[channel]
            if cell.form == "summary":
                query = summariser.query(summary_id(report), report)
                if not (report := summariser.summarised(report, await ask(query))).summarised:
                    self._unusable.add(query.id)
            return report

        return tuple(await gathered(map(shown, cell.channels)))

    def _planned(self, cell: Cell) -> tuple[Case, Cell] | None:
        """The Program and the cell for which the planner writes this cell's plan."""
        if cell.plan == "other" and self._peer:
            return self._peer, fullest(tuple(self._peer.reports), self._design.forms)
        return (self.case, cell) if cell.plan == "own" else None

    def _child_ids(self, name: str, cell: Cell) -> list[str]:
        """A control's id holds what it shows, which changes with the settings of the study."""
        place = subset_name(cell.channels, cell.form)
        if name != place:
            lent = self._planned(cell) if cell.plan == "other" else None
            place += f"-{name}" + (f"-of-{_place(*lent)}" if lent else "")
        return [f"{self.case.state.id}-{place}-c{n}" for n in range(1, self._design.samples + 1)]


def _place(case: Case, cell: Cell) -> str:
    return f"{case.state.id}-{subset_name(cell.channels, cell.form)}"


def _plan_id(case: Case, cell: Cell) -> str:
    return f"{_place(case, cell)}-{cell.planner}"
