"""Holds a Run's calls to its Budget. A call counts from before it is sent."""

import asyncio
import dataclasses
import math

from burnish.core.errors import BudgetSpent
from burnish.core.query import Query, Reply
from burnish.core.settings import Budget
from burnish.runs.journal import Call, Journal


class Ledger:
    """A call with no reply, be it in flight or lost, counts as one query at its worst-case cost."""

    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._budget = budget
        self._calls = {call.seq: call for call in journal.calls()}
        self._in_flight: set[int] = set()
        self._landed = asyncio.Event()

    @property
    def queries(self) -> int:
        return len(self._calls)

    @property
    def cost_usd(self) -> float | None:
        calls = list(self._calls.values())
        if any(_charge(call) is None for call in calls):
            return None
        return math.fsum(call.reply.cost_usd or 0.0 for call in calls if call.reply)

    def reply_to(self, query: Query) -> Reply | None:
        return next((call.reply for call in self._calls_of(query) if call.reply), None)

    def has_asked(self, query_id: str) -> bool:
        return any(call.query == query_id for call in self._calls.values())

    def reword(self, query: Query) -> None:
        """A prompt that still waits in a file takes up new hints, and the journal must hold what is read."""
        self._journal.reword(query)

    def unanswered(self, query: Query, provider: str) -> Call | None:
        return next((c for c in self._calls_of(query) if c.provider == provider and not c.reply), None)

    async def wait_for_room(self, worst_usd: float | None) -> BudgetSpent | None:
        """Returns the refusal if there is still no room once every call in flight has landed."""
        while (refusal := self._refusal(worst_usd)) and self._in_flight:
            self._landed.clear()
            await self._landed.wait()
        return refusal

    def open(self, query: Query, provider: str, worst_usd: float | None) -> Call:
        """Follows `wait_for_room` with no await between, or another call could take the room."""
        call = self._journal.record_call(query, provider, worst_usd)
        self._calls[call.seq] = call
        self._in_flight.add(call.seq)
        return call

    def settle(self, call: Call, reply: Reply) -> None:
        self._journal.record_reply(call, reply)
        self._calls[call.seq] = dataclasses.replace(call, reply=reply)

    def refund(self, call: Call) -> None:
        self._journal.forget_call(call)
        del self._calls[call.seq]

    def land(self, call: Call) -> None:
        """The call is over. Unless it was settled or refunded, it keeps its worst-case charge."""
        self._in_flight.discard(call.seq)
        self._landed.set()

    def _calls_of(self, query: Query) -> list[Call]:
        return [call for call in self._calls.values() if call.query == query.id]

    def _refusal(self, worst_usd: float | None) -> BudgetSpent | None:
        budget = self._budget
        lost = sum(call.reply is None for call in self._calls.values())
        aside = f" That counts {lost} with no reply." if lost else ""
        if self.queries >= budget.max_queries:
            return BudgetSpent(f"The budget of {budget.max_queries} queries is spent.{aside}")
        charged = math.fsum(_charge(call) or 0.0 for call in self._calls.values())
        if budget.max_cost is not None and (worst_usd is None or charged + worst_usd > budget.max_cost):
            worst = "an unknown amount" if worst_usd is None else f"up to ${worst_usd:.4g}"
            return BudgetSpent(
                f"The budget of ${budget.max_cost:g} has no room for the next query, which could cost "
                f"{worst} (see llm.max_tokens): {self.queries} queries have taken ${charged:.4g}.{aside}"
            )
        return None


def _charge(call: Call) -> float | None:
    return call.reply.cost_usd if call.reply else call.reserved_usd
