"""One sitting of a study: run the tools, state the cost, ask for the children, judge them.

Only the first and the last need a device, so a study that waits for reply files is carried to it twice.
"""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from burnish.core.attribution import Attribution, Family, Outcome, Quote
from burnish.core.errors import RESUME, BudgetSpent, Halt, Stopped, Waiting
from burnish.core.protocols import Provider
from burnish.core.query import Query, Reply
from burnish.core.result import Progress
from burnish.llm.asker import Asker
from burnish.llm.endpoint import endpoint_for
from burnish.places.devices import Devices, devices_for
from burnish.report.progress import Board
from burnish.search.gathering import gathered
from burnish.studies.attribution.brood import Brood, Litter
from burnish.studies.attribution.cases import Case
from burnish.studies.attribution.findings import groups_of
from burnish.studies.attribution.frozen import peers, shuffled, states_in
from burnish.studies.attribution.laboratory import Laboratory
from burnish.studies.attribution.opening import Opened, opened
from burnish.studies.attribution.policy import policy_from
from burnish.studies.attribution.publishing import publish
from burnish.studies.attribution.quoting import Bill, Quoter, lent_queries, most_queries, usual_lengths
from burnish.studies.attribution.views import quote_text, whole_bill

_LANES = 2
"""Programs whose Queries are asked at once, so that a cap on the cost leaves few of them half done."""
_AGAIN = "the same command"


def attribute(
    folders: Sequence[Path],
    out: Path,
    overrides: Mapping[str, Any],
    *,
    dry_run: bool = False,
    board: Board,
    stand_ins: Mapping[str, Provider] | None = None,
) -> Attribution:
    """Goes on with the study in `out`, if there is one."""
    with (
        opened(folders, out, overrides) as study,
        devices_for(study.settings.judge, model=study.environment.device_name) as devices,
    ):
        found = _Sitting(study, devices, board, stand_ins).conduct(dry_run)
        return found if dry_run else publish(found, out, study.origins)


class _Sitting:
    def __init__(
        self, study: Opened, devices: Devices, board: Board, stand_ins: Mapping[str, Provider] | None
    ) -> None:
        self._study, self._design, self._board = study, study.design, board
        self._asker = Asker(study.logbook, study.settings, stand_ins)
        self._laboratory = Laboratory(study.runs, study.design, devices)
        self._progress = board.line("attribute")
        self._halts: list[Halt] = []

    def conduct(self, dry_run: bool) -> Attribution:
        broods, quote = self._admit()
        self._board.log(quote_text(quote))
        if dry_run:
            return self._found("quoted", quote_text(quote), quote, ())
        families = self._judged(asyncio.run(self._asked(broods)))
        count = f"{len(families)} of {quote.chosen} Programs are studied."
        if len(families) == quote.chosen:
            return self._found("done", count, quote, families)
        halt = min(self._halts, key=lambda halt: isinstance(halt, BudgetSpent), default=None)
        reason = str(halt or "The budget has no room for the next.").replace(RESUME, _AGAIN)
        if not isinstance(halt, Waiting | Stopped):
            reason += f" Raise it (all take {whole_bill(quote)}), or study fewer Programs or samples."
            if self._study.settings.budget.max_cost is not None:
                reason += " --max-cost also needs room for one reply that runs to its limit."
        return self._found(
            "waiting" if isinstance(halt, Waiting) else "stopped", f"{count} {reason}", quote, families
        )

    def _admit(self) -> tuple[list[Brood], Quote]:
        """The first Programs in the order, as many as the budget can finish. No tool runs for the others."""
        study, design = self._study, self._design
        states = [state for name, run in study.runs.items() for state in states_in(run.journal, name)]
        order = shuffled(states, design.seed)
        chosen, peer_of = order[: design.programs], peers(order) if "other-plan" in design.controls else {}
        journals, ids = {name: run.journal for name, run in study.runs.items()}, {x.id for x in chosen}
        most = [
            most_queries(x, journals[x.run], design, study.transfer)
            + lent_queries(design) * (peer_of.get(x.id, x).id not in ids)
            for x in chosen
        ]
        quoter, bill = Quoter(self._asker, study.settings, usual_lengths(states, journals)), Bill()
        cases: dict[str, Case | Halt] = {}
        broods: list[Brood] = []
        for at, state in enumerate(chosen):
            if state.id not in cases or peer_of.get(state.id, state).id not in cases:
                batch = chosen[at : at + max(1, _fitting(most[at:], quoter.room(bill)))]
                wanted = {x.id: x for one in batch for x in (one, peer_of.get(one.id, one))}
                self._announce("gathering the tools' reports")
                cases |= self._laboratory.examine([x for x in wanted.values() if x.id not in cases])
            case, peer = cases[state.id], cases[peer_of[state.id].id] if state.id in peer_of else None
            if isinstance(case, Halt) or isinstance(peer, Halt):
                self._halted(next(x for x in (case, peer) if isinstance(x, Halt)))
                break
            brood = Brood(case, peer, design, study.transfer)
            if not quoter.affords(larger := quoter.added(bill, brood)):
                break
            bill = larger
            broods.append(brood)
        return broods, quoter.quote(bill, len(broods), len(chosen), sum(most[len(broods) :]))

    async def _asked(self, broods: Sequence[Brood]) -> list[tuple[Case, Litter]]:
        lanes = asyncio.Semaphore(_LANES if self._study.settings.budget.max_cost is not None else len(broods))

        async def ask(query: Query) -> Reply:
            reply = await self._asker.ask(query)
            self._announce("asking for plans and children")
            return reply

        async def litter_of(brood: Brood) -> tuple[Case, Litter] | None:
            try:
                async with lanes:
                    return brood.case, await brood.raised(ask)
            except Waiting:
                exchange = self._study.logbook.folder / "exchange"
                self._halts.append(
                    Waiting(
                        f"Prompts are waiting in {exchange}. "
                        f"Put an ID.reply.md beside each ID.prompt.md, then go on with {_AGAIN}."
                    )
                )
            except Halt as halt:
                self._halts.append(halt)
            return None

        try:
            return [found for found in await gathered(map(litter_of, broods)) if found]
        finally:
            await self._asker.aclose()

    def _judged(self, litters: Sequence[tuple[Case, Litter]]) -> tuple[Family, ...]:
        self._announce("judging the children")
        written = [
            (case, [x for cell in litter.children.values() for x in cell if x]) for case, litter in litters
        ]
        outcomes, families = self._laboratory.judge(written), []
        for case, litter in litters:
            if isinstance(found := outcomes[case.state.id], Halt):
                self._halted(found)
            else:
                families.append(_family(case, litter, found))
        return tuple(families)

    def _halted(self, halt: Halt) -> None:
        if isinstance(halt, Waiting):
            halt = Waiting(
                f"The next step needs {self._study.settings.judge.device}, which this machine lacks. "
                f"Move the Runs and the study's folder to one that has it and go on with {_AGAIN}, "
                "or give --cluster."
            )
        self._halts.append(halt)

    def _announce(self, stage: str) -> None:
        self._progress(Progress(stage, None, self._asker.queries, self._asker.cost_usd))

    def _found(self, status: Any, reason: str, quote: Quote, families: tuple[Family, ...]) -> Attribution:
        study, design = self._study, self._design
        journals = [study.logbook.journal, *(run.journal for run in study.runs.values())]
        remarks = [text for journal in journals for text in journal.note("remarks") or ()]
        return Attribution(
            status,
            reason,
            tuple(study.runs),
            {role: endpoint_for(study.settings, role).name for role in study.roles},
            design.samples,
            design.fast,
            quote,
            self._asker.queries,
            self._asker.cost_usd,
            study.environment,
            tuple(dict.fromkeys([*study.remarks, *remarks])),
            policy_from(families, design.forms),
            groups_of(families, design.forms),
            families,
        )


def _fitting(counts: Sequence[int], room: int) -> int:
    """How many of the first fit together."""
    return sum(total <= room for total in itertools.accumulate(counts))


def _family(case: Case, litter: Litter, outcomes: Sequence[Outcome]) -> Family:
    """`outcomes` are those of the children that have code, in order."""
    program, remaining = case.judged.program, iter(outcomes)
    children: dict[str, tuple[Outcome, ...]] = {
        name: tuple(next(remaining) if code else "fails" for code in cell)
        for name, cell in litter.children.items()
    }
    label = f"{case.task.problem.name}: {program.label}"
    about = (case.state.generation, case.judged.verdict.status, tuple(case.reports))
    return Family(case.state.run, program.id, label, *about, children, litter.unusable)
