"""The world as a Strategy sees it: the judge, the rules' worker and the LLMs, all behind the journal."""

import asyncio
import contextlib
import dataclasses
import functools
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from burnish.core.errors import SetupError, Waiting
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Facts
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.region import Region
from burnish.core.result import Part, Progress
from burnish.core.steps import KERNELS
from burnish.core.verdict import Judged, Verdict
from burnish.judge.judge import Judge
from burnish.llm.asker import Asker
from burnish.runs.choices import Choices
from burnish.runs.run import Run
from burnish.workers.machine import Crew
from burnish.workers.worker import Worker, WorkerFailure

T = TypeVar("T")
_WORKSHOP_TIMEOUT_S = 1800
_THREADS = 32


class RunLab:
    """Implements `Lab` and `Workshop`. It starts a worker only for what the journal cannot answer."""

    def __init__(
        self,
        run: Run,
        crew: Crew,
        asker: Asker,
        progress: Callable[[Progress], None],
        bucket: int = 0,
        every_baseline: bool = True,
    ) -> None:
        whole, self.settings = run.journal.problem, run.journal.settings
        self.problem = whole.only(whole.buckets[bucket])
        if whole.kind == "cuda" or not every_baseline:  # PyTorch can do nothing for a lone kernel.
            judge = dataclasses.replace(self.settings.judge, baselines=("eager",))
            self.settings = dataclasses.replace(self.settings, judge=judge)
        self._prefix = f"bucket{bucket}/" if bucket else ""
        """Of its keys in the journal."""
        self._label = f"{self.problem.buckets[0].label}: " if len(whole.buckets) > 1 else ""
        self.on_verdicts: Callable[[list[Judged]], None] = lambda _: None
        """Hears what the journal did not hold yet."""
        self._journal, self._crew, self._asker, self._progress = run.journal, crew, asker, progress
        self._threads = ThreadPoolExecutor(_THREADS, "burnish-lab")
        self._resources = contextlib.ExitStack()
        self._opening = threading.Lock()
        self._judge: Judge | None = None
        self._workshop: Worker | None = None
        self._stage = ""
        self._abandoned = False
        self._best_speedup: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._crew.cancel()
        self._threads.shutdown(cancel_futures=True)
        self._resources.close()

    @functools.cached_property
    def facts(self) -> Facts:
        return from_plain(Facts, self._note("facts"))

    @property
    def remarks(self) -> list[str]:
        """Why steps did not apply, and what went wrong on the way to a Program with kernels."""
        return [*(self._note("steps") or {}).get("notes", ()), *(self._note("remarks") or ())]

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(from_plain(Part, part) for part in (self._note("steps") or {}).get("parts", ()))

    def judged_so_far(self) -> list[Judged]:
        """In this bucket's own searches."""
        pattern = re.compile(f"{self._prefix}(?!bucket\\d|together/)")
        return self._journal.all_judged(lambda key: bool(pattern.match(key)))

    def forget(self, key: str) -> None:
        self._journal.forget_judged(self._prefix + key)

    async def release(self) -> None:
        """Ends its workers, to make room for another bucket's. They start again when they are needed."""
        if judge := self._judge:
            await self._in_thread(judge.retire)
        self._judge, self._workshop, self._abandoned = None, None, False

    def _note(self, key: str) -> Any:
        return self._journal.note(self._prefix + key)

    def _set_note(self, key: str, value: Any) -> None:
        self._journal.set_note(self._prefix + key, value)

    def _remark(self, *texts: str) -> None:
        known = self._note("remarks") or []
        if fresh := [text for text in texts if text not in known]:
            self._set_note("remarks", [*known, *fresh])

    async def study(self) -> None:
        """Learns the Facts, once a Run."""
        if self._note("facts") is None:
            self.announce("studying the reference")
            self._set_note("facts", to_plain((await self._in_thread(self._open_judge)).facts))

    def announce(self, stage: str) -> None:
        self._stage = stage
        self._progress(
            Progress(self._label + stage, self._best_speedup, self._asker.queries, self._asker.cost_usd)
        )

    async def ask(self, query: Query) -> Reply:
        reply = await self._asker.ask(query)
        self.announce(self._stage)
        return reply

    async def judge(self, key: str, programs: Sequence[Program], final: bool = False) -> list[Judged]:
        judged = self._journal.judged(self._prefix + key)
        if judged is None:
            verdicts = await self._in_thread(lambda: self._open_judge().judge(programs, final))
            judged = [Judged(program, _strict(v)) for program, v in zip(programs, verdicts, strict=True)]
            self._journal.record_judged(self._prefix + key, judged)
            self.on_verdicts(judged)
        for item in judged:
            if item.beats(None):
                self._best_speedup = max(item.speed, self._best_speedup or 0.0)
        self.announce(self._stage)
        return judged

    def abandon_search(self) -> None:
        self._abandoned = True  # For a Judge that another thread is still opening.
        if self._judge is not None:
            self._judge.abandon_search()

    async def steps(self) -> tuple[str, ...]:
        self.announce("capturing the graph")
        return tuple((await self._made("steps", "steps"))["steps"])

    async def emit(self, steps: Sequence[str]) -> Program:
        label = "+".join(steps)
        key, choices = f"emit/{label}", {}
        if KERNELS in steps and self._note(key) is None:
            choices = await self._in_thread(lambda: self._choose(steps))
        return Program(
            await self._made(key, "emit", steps=steps, choices=choices), "rules", label, tuple(steps)
        )

    async def outline(self, steps: Sequence[str]) -> tuple[tuple[str, ...], int]:
        found = await self._made(f"outline/{'+'.join(steps)}", "outline", steps=steps)
        self._remark(*found.get("notes", ()))
        return tuple(found["steps"]), found["leftovers"]

    async def ship(self, program: Program) -> Program:
        """An agent's Program inside the guards that `model.py` promises."""
        source = await self._made(f"ship/{program.id}", "ship", source=program.source)
        return dataclasses.replace(program, source=source, parent=program.id)

    def is_shipped(self, program: Program) -> bool:
        return self._note(f"ship/{program.parent}") == program.source

    def _choose(self, steps: Sequence[str]) -> dict[str, int]:
        """Measures each distinct Region that this Run and the user's cache know nothing of."""
        regions = [from_plain(Region, region) for region in self._call_workshop("regions", steps=steps)]
        if unknown := [region for region in regions if self._choices.get(region) is None]:
            self.announce(f"rules: measuring {len(unknown)} Regions")
            for region, trials in zip(unknown, self._open_judge().try_regions(unknown), strict=True):
                self._choices.record(region, trials)
                if all(trial.time_ms is None for trial in trials):
                    self._remark(f"A {region.family} Region could not be measured: {trials[0].reason}")
        return {region.fingerprint: self._choices.get(region) or 0 for region in regions}

    @functools.cached_property
    def _choices(self) -> Choices:
        return Choices(self._crew.machine.environment, self.settings.search.cache)

    async def _made(self, key: str, method: str, **arguments: Any) -> Any:
        if (made := self._note(key)) is None:
            made = await self._in_thread(lambda: self._call_workshop(method, **arguments))
            self._set_note(key, made)
        return made

    def _call_workshop(self, method: str, **arguments: Any) -> Any:
        judge = self._open_judge()
        worker = self._workshop or self._crew.spawn("burnish.rules.workshop:Workshop")
        try:
            if self._workshop is None:
                loading = {"problem": to_plain(self.problem), "facts": to_plain(self.facts)}
                worker.call(
                    "load", timeout=_WORKSHOP_TIMEOUT_S, precision=self.settings.judge.precision, **loading
                )
                self._workshop = worker
            return worker.call(method, timeout=_WORKSHOP_TIMEOUT_S, **arguments)
        except WorkerFailure as failure:
            if failure.kind == "out_of_memory":
                judge.blame_the_crowd()
            raise RuntimeError(f"The rules' worker failed: {failure}\n{worker.log_tail()}") from failure

    def _open_judge(self) -> Judge:
        with self._opening:
            if self._judge is None:
                try:
                    self._crew.machine.find_device(self._crew.cancelled)
                except SetupError as error:
                    if self._note("facts") is None:
                        raise
                    raise Waiting(
                        f"Programs are waiting to be judged on {self.facts.environment.device}, which this "
                        "machine lacks. Move the Run's folder to one that has it."
                    ) from error
                self._judge = self._resources.enter_context(
                    Judge(self._crew, self.problem, self.settings.judge)
                )
                if self._abandoned:
                    self._judge.abandon_search()
                if not self._judge.facts.unverifiable:
                    self._judge.start_baselines()
            return self._judge

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _strict(verdict: Verdict) -> Verdict:
    """In a search a Program must take the reference's weights, or it could never load the user's."""
    if verdict.weights_varied:
        return verdict
    reason = "The Program must keep the names of the reference's parameters. " + " ".join(verdict.notes)
    return Verdict("failed", reason, weights_varied=False)
