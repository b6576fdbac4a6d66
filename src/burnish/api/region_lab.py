"""The Lab of one Hotspot: its Programs are checked alone, then timed inside the whole model."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from burnish.api.journaled_lab import JournaledLab
from burnish.api.lab import RunLab
from burnish.core.errors import Halt
from burnish.core.feedback import Channel, Report
from burnish.core.problem import Bucket, Problem
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.region import Hotspot
from burnish.core.settings import JudgeSettings
from burnish.core.steps import Plan
from burnish.core.verdict import Judged, Verdict
from burnish.runs import person
from burnish.workers.scratch import scratch_folder

T = TypeVar("T")


class HandedOver(Halt):
    """A person has given a Program, so Regions get the replies that they wait for, and no more."""


class RegionLab(JournaledLab):
    """A correct Program's `speed` is that of the whole model with it, over the rules' Program.

    Alone, a Region's time would be mostly the launch overhead that the whole model's CUDA graph removes.
    """

    def __init__(
        self, whole: RunLab, plan: Plan, hotspot: Hotspot, in_place: Callable[[Program], Awaitable[Verdict]]
    ) -> None:
        self._whole, self._plan, self._hotspot, self._in_place = whole, plan, hotspot, in_place
        name = f"{whole.problem.name}: {hotspot.modules[0]}"
        problem = Problem(
            name, hotspot.source, 0, _brief(hotspot), "region", hotspot.harness, (Bucket("", (0,)),)
        )
        given = whole.settings.judge
        precision = (
            hotspot.precision if given.precision == "native" and hotspot.precision else given.precision
        )
        judge = JudgeSettings(given.device, precision, baselines=("eager",))  # type: ignore[arg-type]
        judge = dataclasses.replace(judge, program_timeout=given.program_timeout, cluster=given.cluster)
        settings = dataclasses.replace(whole.settings, judge=judge)
        prefix = f"region/{hotspot.fingerprint}/"
        super().__init__(problem, settings, whole.journal, whole.crew, whole.asker, prefix)

    def announce(self, stage: str) -> None:
        self._whole.announce(stage)

    async def ask(self, query: Query) -> Reply:
        if person.programs(self.journal) and not self.has_asked(query.id):
            raise HandedOver("The search goes on from the given Program.")
        return await self._whole.ask(query)

    async def report(self, channel: Channel, judged: Judged | None) -> Report | None:
        """The reference only states what is computed. The prompt has the times of the kernels that do it."""
        return await super().report(channel, judged) if judged or channel == "notes" else None

    async def edits(self, key: str) -> list[Judged]:
        """A person's Programs are of the whole model."""
        return []

    async def judge(self, key: str, programs: Sequence[Program], final: bool = False) -> list[Judged]:
        return [
            Judged(item.program, await self._in_place(item.program)) if item.verdict.correct else item
            for item in await super().judge(key, programs, final)
        ]

    def _whole_problem(self) -> Problem:
        return self._captured

    @functools.cached_property
    def _captured(self) -> Problem:
        """Its tensors can be large, and follow from the Run's Problem, so the Run does not keep them."""
        folder = self._resources.enter_context(scratch_folder("burnish-region-"))
        found = {"steps": self._plan, "fingerprint": self._hotspot.fingerprint, "folder": folder}
        files = still_cut(self._whole.call_workshop("capture", **found))
        return dataclasses.replace(self.problem, files=files, folder=folder)


def still_cut(answer: T | None) -> T:
    """Of the rules' worker, which knows a Region only as this version of Burnish cuts it."""
    if answer is None:
        raise Halt(
            "Another version of Burnish cut this Run's Regions, so the agents cannot go on with them. "
            "Start a new Run to search further."
        )
    return answer


def _brief(hotspot: Hotspot) -> str:
    times = ", ".join(f"launch {i}: {1e3 * ms:.1f}" for i, ms in enumerate(hotspot.launches_ms, 1))
    copies = len(hotspot.modules)
    where = f"It is {hotspot.modules[0]}" + f", and occurs {copies} times with other weights" * (copies > 1)
    return (
        f"{where}. That is {hotspot.share:.0%} of the model's time on the device. "
        f"It now takes {1e3 * sum(hotspot.launches_ms):.1f} microseconds ({times})."
    )
