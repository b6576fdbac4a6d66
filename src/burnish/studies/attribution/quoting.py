"""What a study will take, and how many of its Programs the budget has room for."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.agents import analyst
from burnish.core.attribution import Quote
from burnish.core.feedback import Channel
from burnish.core.query import Reply
from burnish.core.settings import Settings
from burnish.llm import pricing
from burnish.llm.asker import Asker
from burnish.llm.endpoint import endpoint_for
from burnish.runs import person
from burnish.runs.journal import Journal
from burnish.studies.attribution.brood import Brood
from burnish.studies.attribution.cells import cells_for
from burnish.studies.attribution.frozen import State
from burnish.studies.attribution.settings import Design

_PROSE = "x" * 7 * analyst.MOST_WORDS
"""As long as a plan or a summary."""


@dataclass(frozen=True)
class Bill:
    """Of Queries that have not been sent."""

    queries: frozenset[str] = frozenset()
    expected_usd: float | None = 0.0
    worst_usd: float | None = 0.0


class Quoter:
    def __init__(self, asker: Asker, settings: Settings, reply_length: int) -> None:
        """A child's reply is expected to have `reply_length` characters."""
        self._asker, self._settings, self._code = asker, settings, "x" * reply_length
        self._usd_a_query: float | None = None

    def added(self, bill: Bill, brood: Brood) -> Bill:
        """Prices every Query by the Program's longest prompt, so the costs err high."""
        needs = {
            x for x in brood.queries() if not (x.query in bill.queries or self._asker.has_asked(x.query))
        }
        prompt = brood.case.child_prompt(tuple(brood.case.reports.values()), _PROSE) if needs else ""
        expected, worst = [bill.expected_usd], [bill.worst_usd]
        for need in needs:
            endpoint = endpoint_for(self._settings, need.role)
            expected.append(
                pricing.priced(endpoint, prompt, Reply(self._code if need.is_code else _PROSE)).cost_usd
            )
            worst.append(pricing.worst_cost(endpoint, prompt))
        if needs:
            self._usd_a_query = None if (cost := _total(expected[1:])) is None else cost / len(needs)
        return Bill(bill.queries | {need.query for need in needs}, _total(expected), _total(worst))

    def room(self, bill: Bill) -> int:
        """For how many further queries."""
        return self._settings.budget.max_queries - self._asker.queries - len(bill.queries)

    def affords(self, bill: Bill) -> bool:
        """The ledger holds the caps. This only keeps the budget from going on half-finished Programs."""
        cap, cost = self._settings.budget.max_cost, (self._asker.cost_usd or 0.0) + (bill.expected_usd or 0.0)
        return not bill.queries or (self.room(bill) >= 0 and (cap is None or cost <= cap))

    def quote(self, bill: Bill, admitted: int, chosen: int, for_the_rest: int) -> Quote:
        total = self._asker.queries + len(bill.queries) + for_the_rest
        rest_usd = self._usd_a_query and self._usd_a_query * for_the_rest if for_the_rest else 0.0
        total_usd = _total([self._asker.cost_usd, bill.expected_usd, rest_usd])
        return Quote(admitted, chosen, len(bill.queries), bill.expected_usd, bill.worst_usd, total, total_usd)


def most_queries(state: State, journal: Journal, design: Design, transfer: bool) -> int:
    """Without running a tool: a channel counts unless it is known to be silent."""
    judged, prefix = state.judged, f"region/{state.region}/" if state.region else ""

    def may_speak(channel: Channel) -> bool:
        if channel == "notes":
            return any(note.about in ("", judged.program.id) for note in person.notes(journal))
        known = journal.note(f"{prefix}report/{channel}/{judged.program.id}")
        return bool(known) if known is not None else channel != "profiler" or judged.verdict.correct

    channels = list(filter(may_speak, set(design.channels)))
    cells = cells_for(channels, design, transfer, has_peer=True).values()
    plans = {(cell.channels, cell.form, cell.planner) for cell in cells if cell.plan == "own"}
    return design.samples * len(cells) + len(plans) + len(channels) * ("summary" in design.forms)


def usual_reply_length(states: Sequence[State]) -> int:
    """A reply holds a Program like the frozen ones, and some words."""
    return round(statistics.fmean(len(state.judged.program.source) for state in states)) + len(_PROSE)


def _total(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else math.fsum(cost or 0.0 for cost in costs)
