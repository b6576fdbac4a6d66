"""A Lab with the real Asker and journal, a scripted model, and a judge that reads `speed = N`."""

import asyncio
import random
import re

from burnish.core.errors import Halt
from burnish.core.feedback import Report
from burnish.core.problem import Environment, Facts
from burnish.core.program import Program
from burnish.core.query import Reply
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.llm.asker import Asker
from burnish.llm.endpoint import ROLES
from burnish.search.pike_b import PikeB


def program(speed=None, tag=""):
    """A reply whose Program is correct at this speed, or broken with none."""
    return f"```python\nclass ModelNew:\n    speed = {speed}\n    tag = {tag!r}\n```"


class FakeLab:
    """`script(query)` gives a reply's text, `reports(channel, judged)` a report's text or None,
    `edits(key)` the sources that a person has given by then, and `passages(words)` a list of Passages.
    """

    facts = Facts(Environment("cpu", "Some CPU", "2.13.0"), ("float32[4]",), ("float32[4]",))

    def __init__(self, run, settings, script=None, shuffle=0, *, reports=None, edits=None, passages=None):
        self.problem, self.settings, self.journal = run.journal.problem, settings, run.journal
        self.asker = Asker(run, settings, dict.fromkeys(ROLES, self) if script else None)
        self.ask, self.has_asked = self.asker.ask, self.asker.has_asked
        self.script, self.random = script, random.Random(shuffle)
        self.asked, self.judged, self.stages = {}, [], []
        self.report_script, self.edit_script, self.passage_script = reports, edits, passages
        self.reported, self.looked_up = [], {}

    async def complete(self, query):
        self.asked[query.id] = query
        await self.dawdle()
        return Reply(self.script(query))

    def note(self, key):
        return self.journal.note(key)

    async def noted(self, key, work):
        if (found := self.note(key)) is None:
            self.journal.set_note(key, found := work())
        return found

    async def judge(self, key, programs):
        if (stored := self.journal.judged(key)) is None:
            await self.dawdle()
            stored = [Judged(one, self.verdict(one)) for one in programs]
            self.journal.record_judged(key, stored)
            self.judged += stored
        return stored

    async def report(self, channel, judged):
        subject = judged.program.id if judged else ""
        self.reported.append((channel, subject))
        text = self.report_script(channel, judged) if self.report_script else None
        return Report(channel, subject, text) if text else None

    async def edits(self, key):
        if not self.edit_script:
            return []
        if (sources := self.journal.note(f"edits/{key}")) is None:
            delivered = self.journal.note("edits") or []
            sources = [source for source in self.edit_script(key) or () if source not in delivered]
            self.journal.set_note(f"edits/{key}", sources)
            self.journal.set_note("edits", delivered + sources)
        programs = [Program(source, "user", "a person's edit") for source in sources]
        return [(await self.judge(f"edit/{one.id}", [one]))[0] for one in programs]

    async def look_up(self, key, words):
        self.looked_up[key] = words
        return list(self.passage_script(words)) if self.passage_script else []

    def verdict(self, program):
        if found := re.search(r"speed = ([\d.]+)", program.source):
            return Verdict("correct", "", speedup={"eager": Ratio(*[float(found[1])] * 3)})
        return Verdict("failed", "It has no speed.", log="Traceback: the log")

    def announce(self, stage):
        self.stages.append(stage)

    async def dawdle(self):
        for _ in range(self.random.randrange(30)):
            await asyncio.sleep(0)

    def search(self, start=None, strategy=None):
        """Runs the Strategy, or else PIKE-B, and returns its result or the Halt that ends it."""

        async def main():
            try:
                return await (strategy or PikeB(self.settings.pike)).search(self, start)
            except Halt as halt:
                return halt
            finally:
                await self.asker.aclose()

        return asyncio.run(main())
