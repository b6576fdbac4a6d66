"""Answers Queries: from the journal if it can, else from a provider, within the Budget."""

import asyncio
import contextlib
import dataclasses
import difflib
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from burnish.core.errors import RESUME, BurnishError, SetupError, Stopped, UsageError, Waiting
from burnish.core.limits import REPLY_BYTES
from burnish.core.protocols import Provider
from burnish.core.query import Query, Reply
from burnish.core.settings import Settings
from burnish.llm import pricing, providers
from burnish.llm.endpoint import ROLES, Endpoint, endpoint_for, roles_used
from burnish.llm.failure import FILTERED, PROMPT_TOO_LONG, TOO_LARGE, AttemptFailed, ReplyTooLarge
from burnish.llm.ledger import Ledger
from burnish.runs.journal import Call
from burnish.runs.run import Run

_LONGEST_WAIT_S = 60.0
_RETRIES_UNPROVEN = 2
"""For a provider that has never answered: a wrong URL or a broken command shows in seconds."""
_WHY_EMPTY = {
    TOO_LARGE: f"A reply passed the limit of {REPLY_BYTES >> 20} MiB, and counted as empty.",
    PROMPT_TOO_LONG: (
        "A prompt did not fit the model's context, and its reply counted as empty. "
        "Lower llm.max_tokens, or use a model with a longer context."
    ),
    FILTERED: "The provider's content filter stopped a reply, which counted as empty.",
    "length": "A model used up its tokens before it began to answer. Raise llm.max_tokens.",
}


class Asker:
    """`stand_ins` replaces the providers of the roles that it names, as a scripted one does in tests."""

    def __init__(self, run: Run, settings: Settings, stand_ins: Mapping[str, Provider] | None = None) -> None:
        self._run = run
        self._settings = settings
        self._ledger = Ledger(run.journal, settings.budget)
        self._providers = dict(stand_ins or {})
        self._connections = contextlib.AsyncExitStack()
        self._slots: dict[Endpoint, asyncio.Semaphore] = {}
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._proven: set[Endpoint] = set()
        self._breakdown: BurnishError | None = None

    @property
    def queries(self) -> int:
        """Every call that counts toward `max_queries`: answered, in flight, waiting for a file or lost."""
        return self._ledger.queries

    @property
    def cost_usd(self) -> float | None:
        """What the replies cost, or None if any call has no price."""
        return self._ledger.cost_usd

    def has_asked(self, query_id: str) -> bool:
        return self._ledger.has_asked(query_id)

    def needs_call(self, query_id: str, role: str) -> bool:
        return self._ledger.needs_call(query_id, endpoint_for(self._settings, role).provider)

    @property
    def used_usd(self) -> float:
        return self._ledger.used_usd

    async def ask(self, query: Query) -> Reply:
        async with self._asking[query.id]:
            if reply := self._ledger.reply_to(query):
                return reply
            endpoint = endpoint_for(self._settings, query.role)
            if query.role not in self._providers:
                self._providers[query.role] = providers.connect(endpoint, self._run.folder, self._connections)
            async with self._slots.setdefault(endpoint, asyncio.Semaphore(endpoint.concurrency)):
                try:
                    with self._room_for_a_reply(endpoint) as slot:
                        return await self._send(query, endpoint, slot)
                except Waiting:
                    self._ledger.reword(query)
                    raise
                except (Stopped, SetupError) as error:
                    # The queries behind this one would each sit through the same failures.
                    self._breakdown = self._breakdown or error
                    raise

    async def aclose(self) -> None:
        self._run.reserve.release()
        await self._connections.aclose()

    def _room_for_a_reply(self, endpoint: Endpoint) -> contextlib.AbstractContextManager[Path | None]:
        """A reply file is on the disk already."""
        return contextlib.nullcontext() if endpoint.provider == "files" else self._run.reserve.slot()

    def _settle(self, call: Call, reply: Reply, slot: Path | None) -> None:
        try:
            self._ledger.settle(call, reply)
        except SetupError:
            if slot:
                self._run.reserve.keep(slot, call.seq, reply)
            raise

    async def _send(self, query: Query, endpoint: Endpoint, slot: Path | None) -> Reply:
        failures: list[AttemptFailed] = []
        while True:
            call = await self._admit(query, endpoint, failures)
            try:
                if reply := await self._attempt(query, endpoint, call, failures):
                    self._settle(call, reply, slot)
                    self._proven.add(endpoint)
                    if not reply.text and reply.finish_reason in _WHY_EMPTY:
                        self._run.journal.remark(_WHY_EMPTY[reply.finish_reason])
                    return reply
            finally:
                self._ledger.land(call)
            await self._back_off(endpoint, failures)

    async def _admit(self, query: Query, endpoint: Endpoint, failures: list[AttemptFailed]) -> Call:
        if waiting := self._ledger.unanswered(query, "files"):
            if endpoint.provider == "files":
                return waiting
            self._ledger.refund(waiting)
        worst_usd = pricing.worst_cost(endpoint, query.prompt)
        refusal = await self._ledger.wait_for_room(worst_usd)
        if self._breakdown:
            raise self._breakdown
        if refusal:
            raise _gave_up(endpoint, failures) if failures else refusal
        return self._ledger.open(query, endpoint.provider, worst_usd)

    async def _attempt(
        self, query: Query, endpoint: Endpoint, call: Call, failures: list[AttemptFailed]
    ) -> Reply | None:
        """Retries under one Call while the failures are free. None means that the Call is lost."""
        while True:
            try:
                return await self._complete(query, endpoint)
            except ReplyTooLarge:
                return Reply("", endpoint.name, cost_usd=call.reserved_usd, finish_reason=TOO_LARGE)
            except AttemptFailed as failure:
                failures.append(failure)
            except (Stopped, SetupError, UsageError):
                self._ledger.refund(call)
                raise
            if failures[-1].may_be_kept and endpoint.url:
                self._ledger.change_key(query)
            if failures[-1].maybe_billed:
                return None
            with contextlib.ExitStack() as unless_retried:
                unless_retried.callback(self._ledger.refund, call)
                await self._back_off(endpoint, failures)
                unless_retried.pop_all()

    async def _complete(self, query: Query, endpoint: Endpoint) -> Reply:
        if endpoint.url:
            model = f"{endpoint.name} {endpoint.temperature} {endpoint.max_tokens}"
            query = dataclasses.replace(query, key=self._ledger.key_for(query, model))
        try:
            async with asyncio.timeout(endpoint.timeout):
                reply = await self._providers[query.role].complete(query)
        except TimeoutError:
            cause = f"no reply in {endpoint.timeout:g} s (llm.timeout)"
            raise AttemptFailed(cause, maybe_billed=True) from None
        reply = pricing.priced(endpoint, query.prompt, reply)
        if len(reply.text.encode(errors="surrogatepass")) > REPLY_BYTES:
            return dataclasses.replace(reply, text="", finish_reason=TOO_LARGE)
        return reply

    async def _back_off(self, endpoint: Endpoint, failures: list[AttemptFailed]) -> None:
        last = failures[-1]
        patient = last.busy or endpoint in self._proven
        if len(failures) > (endpoint.retries if patient else min(endpoint.retries, _RETRIES_UNPROVEN)):
            raise _gave_up(endpoint, failures)
        # Jitter keeps the queries of one round from coming back together.
        wait_s = endpoint.backoff * 2 ** min(len(failures) - 1, 30) * random.uniform(1, 1.25)
        await asyncio.sleep(min(max(wait_s, last.retry_after or 0), _LONGEST_WAIT_S))
        if self._breakdown:
            raise self._breakdown


def _gave_up(endpoint: Endpoint, failures: list[AttemptFailed]) -> Stopped:
    times = "once" if len(failures) == 1 else f"{len(failures)} times in a row"
    return Stopped(
        f"The LLM ({endpoint.name}) failed {times}: {failures[-1]}. Go on with {RESUME} when it works again."
    )


def preflight(settings: Settings, roles: Sequence[str] | None = None) -> None:
    """Raises for whatever would make the first query fail, short of calling anyone.

    `roles` are those that will be asked; by default, the search's.
    """
    for role in settings.roles.keys() - set(ROLES):
        near = difflib.get_close_matches(role, ROLES, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"The roles are {', '.join(ROLES)}."
        raise UsageError(f"There is no role {role!r}. {advice}")
    every = (settings.llm, *settings.roles.values())
    if not roles and all(llm.spec is None and llm.url is None for llm in every):
        return
    if not settings.uses_llm and any(llm.url is not None for llm in every):
        raise UsageError("--llm-url needs a model. Add --llm openai:MODEL.")
    for role in roles_used(settings) if roles is None else roles:
        endpoint = endpoint_for(settings, role)
        providers.check(endpoint)
        own = settings.roles.get(role)
        _check_price(endpoint, f"roles.{role}" if own and (own.spec or own.url) else "llm", settings)


def _check_price(endpoint: Endpoint, section: str, settings: Settings) -> None:
    how = (
        "in US dollars a million tokens: "
        f"--set {section}.input_price=... --set {section}.output_price=... (0 for a free model)."
    )
    if (endpoint.input_price is None) != (endpoint.output_price is None):
        raise UsageError(f"{endpoint.name} has only half a price. Give both parts, {how}")
    if settings.budget.max_cost is not None and pricing.worst_cost(endpoint, "") is None:
        raise UsageError(f"--max-cost needs a price, and none is known for {endpoint.name}. Give one, {how}")
