"""Traces a finished Run's winner and its reference, and measures the roofline, for the Run's report."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable

from burnish.api.lab import RunLab
from burnish.core.errors import BurnishError, Crowded, Halt
from burnish.core.plain import to_plain
from burnish.core.profile import Survey, Timeline
from burnish.core.program import Program
from burnish.judge.profiling import bare_reference

_TICK_S = 0.1


class Surveyor:
    """The Run's outcome is already saved, so whatever goes wrong here only becomes a reason in the note."""

    def __init__(self, lab: RunLab, winner: Program) -> None:
        self._lab, self._winner = lab, winner
        self._found = Survey()

    async def take(self, why_to_end: Callable[[], str | None]) -> None:
        """Once a winner, unless a part is missing. The caller cancels the crew, which ends any work left."""
        key = Survey.key(self._winner.id)
        if (known := self._lab.note(key)) and not known["missing"]:
            return
        self._lab.announce("profiling for the report")
        work = asyncio.create_task(self._measure())
        try:
            while not (work.done() or (reason := why_to_end())):
                await asyncio.wait([work], timeout=_TICK_S)
            if not work.done():
                self._lacks(f"Profiling was cut short. {reason}")
        finally:
            work.cancel()
        with contextlib.suppress(BurnishError):
            self._lab.journal.set_note(key, to_plain(self._found))

    async def _measure(self) -> None:
        try:
            before = await self._trace(bare_reference(self._lab.problem), "The reference")
            self._found = dataclasses.replace(self._found, before=before)
            if self._winner.origin != "reference":
                after = await self._trace(self._winner, "model.py")
                self._found = dataclasses.replace(self._found, after=after)
            work, peaks = await self._lab.at_station(lambda station: station.gauge())
            self._found = dataclasses.replace(self._found, work=work, peaks=peaks)
        except Halt:  # Its words are about resuming, and may name a cluster's address.
            self._lacks("Profiling was cut short, since its workers were stopped or lost.")
        except Crowded:
            self._lacks("Profiling ran out of memory on a device that other Problems shared.")
        except Exception as error:
            self._lacks(f"Profiling failed. {type(error).__name__}: {error}")

    async def _trace(self, program: Program, name: str) -> Timeline | None:
        found = await self._lab.at_station(lambda station: station.trace_alone(program))
        if isinstance(found, Timeline):
            return found
        self._lacks(f"{name} could not be traced. {found}")
        return None

    def _lacks(self, reason: str) -> None:
        self._found = dataclasses.replace(self._found, missing=(*self._found.missing, reason))
