"""What a study will take, and how many of its Programs the budget has room for."""

import math
import statistics
from collections.abc import Mapping, Sequence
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
    dearest_usd: float = 0.0
    """The worst case of one Query. The last is sent only if the cap has room for that."""


class Quoter:
    def __init__(self, asker: Asker, settings: Settings, lengths: tuple[int, int]) -> None:
        """`lengths` are the expected characters of a reply with code, and of one without."""
        self._asker, self._settings = asker, settings
        self._code, self._prose = ("x" * length for length in lengths)
        self._usd_a_query: float | None = None

    def added(self, bill: Bill, brood: Brood) -> Bill:
        """Prices every Query by the Program's longest prompt."""
        needs = {
            x
            for x in brood.queries()
            if x.query not in bill.queries and self._asker.needs_call(x.query, x.role)
        }
        prompt = brood.case.child_prompt(tuple(brood.case.reports.values()), _PROSE) if needs else ""
        expected, worst = [bill.expected_usd], [bill.worst_usd]
        for need in needs:
            endpoint = endpoint_for(self._settings, need.role)
            expected.append(
                pricing.priced(endpoint, prompt, Reply(self._code if need.is_code else self._prose)).cost_usd
            )
            worst.append(pricing.worst_cost(endpoint, prompt))
        if needs:
            self._usd_a_query = None if (cost := _total(expected[1:])) is None else cost / len(needs)
        dearest = max([bill.dearest_usd, *filter(None, worst[1:])])
        return Bill(bill.queries | {need.query for need in needs}, _total(expected), _total(worst), dearest)

    def room(self, bill: Bill) -> int:
        """For how many further queries."""
        return self._settings.budget.max_queries - self._asker.queries - len(bill.queries)

    def affords(self, bill: Bill) -> bool:
        """The ledger holds the caps. This only keeps the budget from going on half-finished Programs."""
        cap = self._settings.budget.max_cost
        cost = self._asker.used_usd + (bill.expected_usd or 0.0) + bill.dearest_usd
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


def lent_queries(design: Design) -> int:
    """For the plan of a Program that lends it to a control, but is not studied itself."""
    return 1 + len(design.channels) * ("raw" not in design.forms)


def usual_lengths(states: Sequence[State], journals: Mapping[str, Journal]) -> tuple[int, int]:
    """Of a reply with a Program like the frozen ones, and of one without. Both have the Runs' reasoning."""
    written = {
        (run, call.query): pricing.length_of(call.reply)
        for run, journal in journals.items()
        for call in journal.calls()
        if call.reply
    }
    sizes = [
        (len(x.judged.program.source), written.get((x.run, x.judged.program.query or ""), 0)) for x in states
    ]
    words = round(statistics.fmean(max(reply - code, len(_PROSE)) for code, reply in sizes))
    return round(statistics.fmean(code for code, _ in sizes)) + words, words


def _total(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else math.fsum(cost or 0.0 for cost in costs)
