"""Awaits several steps of a search, none of which a Halt in another may cancel."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar, cast

from burnish.core.errors import BudgetSpent, Halt, Stopped, Waiting

T = TypeVar("T")


async def gathered(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Their results, in order.

    One's Halt does not cancel the others: their calls are paid for, and their prompts may be
    waited for. It is raised when all have ended.
    """
    outcomes = await asyncio.gather(*awaitables, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise min(errors, key=_urgency)
    return cast(list[T], outcomes)


def _urgency(error: BaseException) -> int:
    """A fault comes before any Halt, and a Halt that asks for something before the one that does not."""
    order = (Stopped, Waiting, BudgetSpent, Halt)
    return next((rank for rank, kind in enumerate(order) if isinstance(error, kind)), -1)
