"""Everything that one Problem needs a device for."""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any, Self

from burnish.core.errors import SetupError
from burnish.core.feedback import Channel, Findings
from burnish.core.plain import to_plain
from burnish.core.problem import Facts, Problem
from burnish.core.profile import ModuleTime, Peaks, Timeline, Work
from burnish.core.program import Program
from burnish.core.region import Region, Trial
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged, Verdict
from burnish.feedback.channels import Channels
from burnish.judge.judge import Judge
from burnish.runs import disk
from burnish.workers.machine import Crew
from burnish.workers.worker import Worker, WorkerFailure

_WORKSHOP_TIMEOUT_S = 1800


class NoDevice(SetupError):
    """This machine lacks the device, which is no error for a Run that can be carried to one that has it."""


class Station:
    """The judge, the rules' worker and the feedback tools. Each starts when it is first needed.

    Safe to call from several threads. Leaving it cancels the crew.
    """

    def __init__(self, crew: Crew, problem: Problem, settings: JudgeSettings) -> None:
        self._crew, self._problem, self._settings = crew, problem, settings
        self._judge: Judge | None = None
        self._workshop: Worker | None = None
        self._opening, self._working = threading.Lock(), threading.Lock()
        self._abandoned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._judge is not None:
            self._judge.__exit__()

    @property
    def facts(self) -> Facts:
        return self._open().facts

    def start_baselines(self) -> None:
        if not self.facts.unverifiable:
            self._open().start_baselines()

    def judge(self, programs: Sequence[Program], final: bool = False) -> list[Verdict]:
        return self._open().judge(programs, final)

    def try_regions(self, regions: Sequence[Region]) -> list[list[Trial]]:
        return self._open().try_regions(regions)

    def trace(self, program: Program) -> tuple[Timeline, tuple[ModuleTime, ...]] | None:
        return self._open().trace(program)

    def trace_alone(self, program: Program) -> Timeline | str:
        return self._open().trace_alone(program)

    def gauge(self) -> tuple[Work, Peaks]:
        return self._open().gauge()

    def report(self, channel: Channel, judged: Judged | None, facts: Facts) -> Findings:
        """`facts` are the Run's, since not every channel needs the device."""
        # A Run may name a card by a number that it had on another machine.
        here = dataclasses.replace(facts.environment, device=facts.environment.device.partition(":")[0])
        facts = dataclasses.replace(facts, environment=here)
        return Channels(self._crew, self._problem, facts, self._settings, self._open).report(channel, judged)

    def call_workshop(self, method: str, **arguments: Any) -> Any:
        judge = self._open()
        with self._working:
            for is_last_try in (False, True):
                worker = self._workshop or self._crew.spawn("burnish.rules.workshop:Workshop")
                try:
                    self._workshop = self._workshop or self._loaded(worker, judge.facts)
                    return worker.call(method, timeout=_WORKSHOP_TIMEOUT_S, **arguments)
                except WorkerFailure as failure:
                    if failure.kind == "out_of_memory":
                        judge.blame_the_crowd()
                    if failure.kind != "died" or is_last_try:
                        disk.require_room(worker.folder.parent)
                        log = worker.log_tail()
                        raise RuntimeError(f"The rules' worker failed: {failure}\n{log}") from failure
                self._workshop = None  # It may have been killed from outside.
                self._crew.dismiss(worker)

    def abandon_search(self) -> None:
        self._abandoned = True  # For a Judge that another thread is still opening.
        if self._judge is not None:
            self._judge.abandon_search()

    def retire(self) -> None:
        """Ends every worker of the crew, which can then serve another Station."""
        if self._judge is not None:
            self._judge.retire()

    def _loaded(self, workshop: Worker, facts: Facts) -> Worker:
        given: dict[str, Any] = {"precision": self._settings.precision, "protocol": self._settings.protocol}
        problem = to_plain(self._problem)
        workshop.call("load", timeout=_WORKSHOP_TIMEOUT_S, problem=problem, facts=to_plain(facts), **given)
        return workshop

    def _open(self) -> Judge:
        with self._opening:
            if self._judge is None:
                try:
                    self._crew.machine.find_device(self._crew.cancelled)
                except SetupError as error:
                    raise NoDevice(str(error)) from None
                self._judge = Judge(self._crew, self._problem, self._settings)
                if self._abandoned:
                    self._judge.abandon_search()
            return self._judge
