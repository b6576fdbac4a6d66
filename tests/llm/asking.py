"""Shorthand for putting Queries to an Asker."""

import asyncio
from contextlib import aclosing

from burnish.core.errors import BurnishError
from burnish.core.query import Query
from burnish.core.settings import Budget, LlmSettings, Settings


def settings(spec="openai:some-model", *, max_queries=300, max_cost=None, **llm):
    return Settings(llm=LlmSettings(spec, **{"backoff": 0.0} | llm), budget=Budget(max_queries, max_cost))


def query(name="q", prompt="Make it fast."):
    return Query(str(name), "optimizer", prompt)


def ask_all(asker, *queries):
    """Asks all at once, and gives each Query's Reply or error."""

    async def ask(one):
        try:
            return await asker.ask(one)
        except BurnishError as error:
            return error

    async def main():
        async with aclosing(asker):
            return await asyncio.gather(*map(ask, queries))

    return asyncio.run(main())


def ask_and_cancel(asker, when):
    """Cancels one Query as soon as `when()` holds, and says whether it ended cancelled."""

    async def main():
        async with aclosing(asker), asyncio.timeout(60):
            task = asyncio.create_task(asker.ask(query()))
            while not when():
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            return task.cancelled()

    return asyncio.run(main())
