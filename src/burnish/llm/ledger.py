"""Holds a Run's calls to its Budget. A call counts from before it is sent."""

import asyncio
import dataclasses
import functools
import hashlib
import math
import secrets
from collections import defaultdict

from burnish.core.errors import BudgetSpent
from burnish.core.query import Query, Reply
from burnish.core.settings import Budget
from burnish.runs.journal import Call, Journal


class Ledger:
    """A call with no reply, be it in flight or lost, counts as one query at its worst-case cost."""

    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._budget = budget
        self._calls = {call.seq: call for call in journal.calls(texts=False)}
        self._by_query: defaultdict[str, set[int]] = defaultdict(set)
        for call in self._calls.values():
            self._by_query[call.query].add(call.seq)
        self._in_flight: set[int] = set()
        self._landed = asyncio.Event()

    @property
    def queries(self) -> int:
        return len(self._calls)

    @functools.cached_property
    def cost_usd(self) -> float | None:
        calls = list(self._calls.values())
        if any(_charge(call) is None for call in calls):
            return None
        return math.fsum(call.reply.cost_usd or 0.0 for call in calls if call.reply)

    def reply_to(self, query: Query) -> Reply | None:
        return next((self._journal.reply(call.seq) for call in self._calls_of(query) if call.reply), None)

    def has_asked(self, query_id: str) -> bool:
        return bool(self._by_query.get(query_id))

    def needs_call(self, query_id: str, provider: str) -> bool:
        """Unless it has a reply, or waits for a reply file. A lost call is sent again."""
        calls = (self._calls[seq] for seq in self._by_query.get(query_id, ()))
        return not any(call.reply or call.provider == provider == "files" for call in calls)

    @property
    def used_usd(self) -> float:
        """Of the cap, for good: the replies, and the lost calls at their worst."""
        calls = (call for call in self._calls.values() if call.reply or call.provider != "files")
        return math.fsum(_charge(call) or 0.0 for call in calls)

    def key_for(self, query: Query, model: str) -> str:
        """Lasts through lost calls and sittings. No other Run, Query, prompt or model has it."""
        if (salt := self._journal.note(f"key/{query.id}") or self._journal.note("key")) is None:
            self._journal.set_note("key", salt := secrets.token_hex())
        return hashlib.sha256(ascii((salt, query.id, model, query.prompt)).encode()).hexdigest()

    def change_key(self, query: Query) -> None:
        self._journal.set_note(f"key/{query.id}", secrets.token_hex())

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
        self._enter(call)
        self._in_flight.add(call.seq)
        return call

    def settle(self, call: Call, reply: Reply) -> None:
        self._journal.record_reply(call.seq, reply)
        self._enter(dataclasses.replace(call, reply=dataclasses.replace(reply, text="")))

    def refund(self, call: Call) -> None:
        self._journal.forget_call(call)
        del self._calls[call.seq]
        self._by_query[call.query].remove(call.seq)
        vars(self).pop("cost_usd", None)

    def land(self, call: Call) -> None:
        """The call is over. Unless it was settled or refunded, it keeps its worst-case charge."""
        self._in_flight.discard(call.seq)
        self._landed.set()

    def _enter(self, call: Call) -> None:
        self._calls[call.seq] = call
        self._by_query[call.query].add(call.seq)
        vars(self).pop("cost_usd", None)

    def _calls_of(self, query: Query) -> list[Call]:
        return [self._calls[seq] for seq in sorted(self._by_query.get(query.id, ()))]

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
