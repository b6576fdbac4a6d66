import asyncio
from collections import Counter

import pytest

from burnish.core.errors import BudgetSpent, SetupError, Stopped
from burnish.core.query import Reply
from burnish.core.settings import Settings
from burnish.llm.asker import Asker
from burnish.llm.failure import AttemptFailed
from tests.llm.asking import ask_all, ask_and_cancel, query, settings

# A call reserves $1, and one that returns 100 tokens costs $0.10.
PRICED = {"input_price": 0.0, "output_price": 1000.0, "max_tokens": 1000}
BUSY = AttemptFailed("HTTP 429", busy=True)
HANG = object()


class Scripted:
    """Plays its steps in turn, and then answers every Query."""

    def __init__(self, *steps):
        self.steps = list(steps)
        self.calls = self.in_flight = self.most_in_flight = 0

    async def complete(self, query):
        self.calls += 1
        step = self.steps.pop(0) if self.steps else Reply(f"to {query.id}", "m", 10, 100)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await (asyncio.Event().wait() if step is HANG else asyncio.sleep(0.001))
        finally:
            self.in_flight -= 1
        if isinstance(step, Exception):
            raise step
        return step


def asker_of(run, provider, **values):
    return Asker(run, settings(**values), {"optimizer": provider})


def kinds(outcomes):
    return Counter(map(type, outcomes))


def test_totals_need_no_llm(run):
    asker = Asker(run, Settings())
    assert (asker.queries, asker.cost_usd) == (0, 0.0)


def test_an_answered_query_is_never_paid_for_again(run):
    provider = Scripted()
    first, twin = ask_all(asker_of(run, provider, **PRICED), query(), query())
    resumed = asker_of(run, provider, max_queries=0)
    assert ask_all(resumed, query()) == [first] == [twin]
    assert (provider.calls, resumed.queries, resumed.cost_usd) == (1, 1, pytest.approx(0.1))


def test_an_unpriced_reply_leaves_the_cost_unknown(run):
    asker = asker_of(run, Scripted())
    ask_all(asker, query())
    assert asker.cost_usd is None


def test_a_reply_with_no_token_counts_is_priced_by_its_length(run):
    (reply,) = ask_all(asker_of(run, Scripted(Reply("x" * 300)), **PRICED), query())
    assert reply.cost_usd == pytest.approx(0.1)


def test_queries_run_side_by_side_up_to_the_limit(run):
    provider = Scripted()
    replies = ask_all(asker_of(run, provider, concurrency=3), *map(query, range(8)))
    assert [reply.text for reply in replies] == [f"to {n}" for n in range(8)]
    assert provider.most_in_flight == 3


def test_max_queries_counts_calls_in_flight_and_earlier_sittings(run):
    provider, queries = Scripted(), list(map(query, range(10)))
    assert kinds(ask_all(asker_of(run, provider, max_queries=4), *queries)) == {Reply: 4, BudgetSpent: 6}
    assert kinds(ask_all(asker_of(run, provider, max_queries=7), *queries)) == {Reply: 7, BudgetSpent: 3}
    assert provider.calls == 7


def test_max_cost_holds_when_every_reply_is_the_longest(run):
    provider = Scripted(*[Reply("", "m", 10, 1000)] * 10)
    asker = asker_of(run, provider, max_cost=3.5, **PRICED)
    assert kinds(ask_all(asker, *map(query, range(10)))) == {Reply: 3, BudgetSpent: 7}
    assert asker.cost_usd == pytest.approx(3)


def test_max_cost_waits_for_what_calls_in_flight_leave_over(run):
    provider = Scripted()
    asker = asker_of(run, provider, max_cost=2.05, **PRICED)
    assert kinds(ask_all(asker, *map(query, range(20)))) == {Reply: 11, BudgetSpent: 9}
    assert provider.most_in_flight == 2


def test_a_lost_call_keeps_its_place_in_both_caps(run):
    provider = Scripted(HANG)
    assert ask_and_cancel(asker_of(run, provider, **PRICED), lambda: provider.calls)
    for cap in ({"max_queries": 1}, {"max_cost": 1.5}):
        (refusal,) = ask_all(asker_of(run, provider, **cap, **PRICED), query())
        assert isinstance(refusal, BudgetSpent)
        assert "1 with no reply" in str(refusal)
    asker = asker_of(run, provider, max_cost=2, **PRICED)
    assert kinds(ask_all(asker, query())) == {Reply: 1}
    assert (asker.queries, asker.cost_usd) == (2, pytest.approx(0.1))


def test_refused_attempts_are_retried_for_free(run):
    asker = asker_of(run, Scripted(BUSY, BUSY, BUSY), max_queries=1)
    assert kinds(ask_all(asker, query())) == {Reply: 1}
    assert asker.queries == 1


def test_endless_refusals_stop_the_whole_queue_and_can_be_resumed(run):
    provider = Scripted(*[BUSY] * 100)
    asker = asker_of(run, provider, retries=3, concurrency=1)
    outcomes = ask_all(asker, *map(query, range(5)))
    assert (kinds(outcomes), provider.calls, asker.queries) == ({Stopped: 5}, 4, 0)
    assert "429" in str(outcomes[-1])
    assert kinds(ask_all(asker_of(run, Scripted()), query(0))) == {Reply: 1}


def test_a_provider_earns_patience_by_answering_once(run):
    down = [AttemptFailed("cannot connect")] * 5
    assert kinds(ask_all(asker_of(run, Scripted(*down)), query())) == {Stopped: 1}
    asker = asker_of(run, Scripted(Reply("up"), *down), concurrency=1)
    assert kinds(ask_all(asker, query(1), query(2))) == {Reply: 2}


def test_waiting_to_retry_can_be_cancelled_and_costs_nothing(run):
    provider = Scripted(BUSY)
    asker = asker_of(run, provider, backoff=3600.0)
    assert ask_and_cancel(asker, lambda: provider.calls and not provider.in_flight)
    assert run.journal.calls() == []


def test_a_timeout_counts_since_it_may_be_billed(run):
    provider = Scripted(HANG, HANG, HANG)
    (outcome,) = ask_all(asker_of(run, provider, timeout=0.01, max_queries=2), query())
    assert isinstance(outcome, Stopped)
    assert "llm.timeout" in str(outcome)
    assert provider.calls == len(run.journal.calls()) == 2


def test_a_fault_of_the_set_up_is_not_retried_and_drops_no_other_reply(run):
    provider = Scripted(SetupError("bad key"))
    asker = asker_of(run, provider, concurrency=2)
    assert kinds(ask_all(asker, *map(query, range(5)))) == {SetupError: 4, Reply: 1}
    assert (provider.calls, asker.queries) == (2, 1)
