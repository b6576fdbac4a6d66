"""Journals what was read from a reply, so that a resume neither writes its prompt nor parses it again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from burnish.core.plain import from_plain, to_plain
from burnish.core.protocols import Lab

T = TypeVar("T")


async def remembered(
    lab: Lab, query_id: str, kind: type[T], ask_and_read: Callable[[], Awaitable[T | None]]
) -> T | None:
    key = f"read/{query_id}"
    if (kept := lab.note(key)) is not None:
        return None if kept["found"] is None else from_plain(kind, kept["found"])
    found = await ask_and_read()
    await lab.noted(key, lambda: {"found": to_plain(found)})
    return found
