"""The Lab of one bucket of a Run, with the rules' worker beside it."""

import dataclasses
import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from burnish.api.journaled_lab import JournaledLab
from burnish.core.plain import from_plain
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.region import Region
from burnish.core.result import Part, Progress
from burnish.core.steps import KERNELS
from burnish.core.verdict import Judged
from burnish.llm.asker import Asker
from burnish.places.devices import AnyCrew, AnyStation
from burnish.runs.choices import Choices
from burnish.runs.run import Run

T = TypeVar("T")


class RunLab(JournaledLab):
    """Implements `Lab` and `Workshop`."""

    def __init__(
        self,
        run: Run,
        crew: AnyCrew,
        asker: Asker,
        progress: Callable[[Progress], None],
        bucket: int = 0,
        every_baseline: bool = True,
    ) -> None:
        whole, settings = run.journal.problem, run.journal.settings
        if whole.kind == "cuda" or not every_baseline:  # PyTorch can do nothing for a lone kernel.
            settings = dataclasses.replace(
                settings, judge=dataclasses.replace(settings.judge, baselines=("eager",))
            )
        problem = whole.only(whole.buckets[bucket])
        super().__init__(problem, settings, run.journal, crew, asker, f"bucket{bucket}/" if bucket else "")
        self._label = f"{problem.buckets[0].label}: " if len(whole.buckets) > 1 else ""
        self._progress = progress
        self._working = threading.Lock()
        self._stage = ""
        self.has_used_device = False
        self._best_speedup: float | None = None

    @property
    def remarks(self) -> list[str]:
        """Why steps did not apply, what went wrong on the way to a Program, and which tools are missing."""
        return [*(self.note("steps") or {}).get("notes", ()), *(self.note("remarks") or ())]

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(from_plain(Part, part) for part in (self.note("steps") or {}).get("parts", ()))

    def judged_so_far(self) -> list[Judged]:
        """In this bucket's own searches."""
        pattern = re.compile(f"{self.prefix}(?!bucket\\d|together/|region/)")
        return self.journal.all_judged(lambda key: bool(pattern.match(key)))

    def forget(self, key: str) -> None:
        self.journal.forget_judged(self.prefix + key)

    async def release(self) -> None:
        """Ends its workers, to make room for another bucket's. They start again when they are needed."""
        if station := self._station:
            await self._in_thread(station.retire)
        self._station, self._is_open, self._abandoned = None, False, False

    async def at_station(self, work: Callable[[AnyStation], T]) -> T:
        """Unlike the rest, it is not journaled."""
        return await self._in_thread(lambda: work(self.open_judge()))

    async def study(self) -> None:
        if self.note("facts") is None:
            self.announce("studying the reference")
            await super().study()

    def open_judge(self) -> AnyStation:
        station = super().open_judge()
        self.has_used_device = True
        return station

    def announce(self, stage: str) -> None:
        self._stage = stage
        self._progress(
            Progress(self._label + stage, self._best_speedup, self.asker.queries, self.asker.cost_usd)
        )

    async def ask(self, query: Query) -> Reply:
        reply = await super().ask(query)
        self.announce(self._stage)
        return reply

    async def judge(self, key: str, programs: Sequence[Program], final: bool = False) -> list[Judged]:
        judged = await super().judge(key, programs, final)
        for item in judged:
            if item.beats(None):
                self._best_speedup = max(item.speed, self._best_speedup or 0.0)
        self.announce(self._stage)
        return judged

    async def steps(self) -> tuple[str, ...]:
        self.announce("capturing the graph")
        return tuple((await self._made("steps", "steps"))["steps"])

    async def emit(self, steps: Sequence[str]) -> Program:
        label = "+".join(steps)
        source = await self.noted(f"emit/{label}", lambda: self.call_with_choices("emit", steps))
        return Program(source, "rules", label, tuple(steps))

    async def outline(self, steps: Sequence[str]) -> tuple[tuple[str, ...], int]:
        found = await self._made(f"outline/{'+'.join(steps)}", "outline", steps=steps)
        self.remark(*found.get("notes", ()))
        return tuple(found["steps"]), found["leftovers"]

    async def ship(self, program: Program) -> Program:
        """An agent's or a person's Program inside the guards that `model.py` promises."""
        source = await self._made(f"ship/{program.id}", "ship", source=program.source)
        return dataclasses.replace(program, source=source, parent=program.id)

    def is_shipped(self, program: Program) -> bool:
        return self.note(f"ship/{program.parent}") == program.source

    def call_with_choices(self, method: str, steps: Sequence[str], **arguments: Any) -> Any:
        """A plan keeps its choices for the whole Run, so that a stitched Program differs in nothing else."""
        key = f"choices/{'+'.join(steps)}"
        with self._working:
            if KERNELS in steps and self.note(key) is None:
                self.journal.set_note(self.prefix + key, self._choose(steps))
            return self.call_workshop(method, steps=steps, choices=self.note(key) or {}, **arguments)

    def call_workshop(self, method: str, **arguments: Any) -> Any:
        return self.open_judge().call_workshop(method, **arguments)

    def _choose(self, steps: Sequence[str]) -> dict[str, int]:
        """Measures each distinct Region that this Run and the user's cache know nothing of."""
        regions = [from_plain(Region, region) for region in self.call_workshop("regions", steps=steps)]
        if unknown := [region for region in regions if self._choices.get(region) is None]:
            self.announce(f"rules: measuring {len(unknown)} Regions")
            for region, trials in zip(unknown, self.open_judge().try_regions(unknown), strict=True):
                self._choices.record(region, trials)
                if all(trial.time_ms is None for trial in trials):
                    self.remark(f"A {region.family} Region could not be measured: {trials[0].reason}")
        return {region.fingerprint: self._choices.get(region) or 0 for region in regions}

    @functools.cached_property
    def _choices(self) -> Choices:
        return Choices(self.crew.machine.environment, self.settings.search.cache)

    async def _made(self, key: str, method: str, **arguments: Any) -> Any:
        return await self.noted(key, lambda: self.call_workshop(method, **arguments))
