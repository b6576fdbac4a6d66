"""Each channel off, raw or summarised."""

import asyncio
from types import SimpleNamespace

import pytest

from burnish.core.errors import Waiting
from burnish.core.feedback import Report
from burnish.core.query import Reply
from burnish.core.settings import FeedbackSettings, Settings
from burnish.search.reports import reports_on
from tests.feedback.samples import judged

JUDGED = judged("pass")
TEXTS = {"debugger": "line 3: a race", "analyzer": " \n", "profiler": "one kernel", "notes": "use fp16"}


def lab(reply=None, texts=TEXTS, **forms):
    """With no reply, every Query waits."""
    events = []

    async def report(channel, judged):
        await asyncio.sleep(0.01 * (channel == "profiler"))
        events.append(channel)
        return Report(channel, judged.program.id if judged else "", texts[channel])

    async def ask(query):
        await asyncio.sleep(0.01 * ("profiler" in query.id))
        events.append(query)
        if reply is None:
            raise Waiting(query.id)
        return reply

    settings = Settings(feedback=FeedbackSettings(**forms))
    return SimpleNamespace(settings=settings, report=report, ask=ask, events=events)


def test_each_channel_in_its_form():
    fake = lab(
        Reply("<think>hm</think>\n- a summary"), debugger="summary", analyzer="summary", profiler="off"
    )
    debugger, notes = asyncio.run(reports_on(fake, JUDGED))
    assert debugger == Report("debugger", JUDGED.program.id, "- a summary", summarised=True)
    assert (notes.text, notes.summarised) == ("use fp16", False)
    *channels, query = fake.events
    assert channels == ["debugger", "analyzer", "notes"]
    assert query.role == "summariser" and "line 3: a race" in query.prompt


@pytest.mark.parametrize(
    "reply", [Reply(""), Reply("..."), Reply("a " * 9000), Reply("a", finish_reason="length")]
)
def test_an_unusable_summary_leaves_the_raw_report(reply):
    (report,) = asyncio.run(reports_on(lab(reply, profiler="summary"), None, ["profiler"]))
    assert report == Report("profiler", "", "one kernel")


def test_all_tools_run_and_all_prompts_are_asked_before_a_wait():
    fake = lab(debugger="summary", profiler="summary")
    with pytest.raises(Waiting):
        asyncio.run(reports_on(fake, JUDGED))
    assert sorted(fake.events[:4]) == sorted(TEXTS)
    assert [query.id.rpartition("-")[0] for query in fake.events[4:]] == [
        f"summary-{channel}-{JUDGED.program.id}" for channel in ("debugger", "profiler")
    ]


def test_a_new_hint_gets_a_new_summary():
    labs = [lab(Reply("a"), {"notes": text}, notes="summary") for text in ("one", "one", "one and two")]
    for fake in labs:
        asyncio.run(reports_on(fake, None, ["notes"]))
    first, same, other = (fake.events[-1].id for fake in labs)
    assert first == same != other
