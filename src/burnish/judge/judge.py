"""The judge: Programs in, Verdicts out."""

import statistics
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from burnish.core.errors import ProblemError, Stopped
from burnish.core.problem import Problem
from burnish.core.profile import ModuleTime, Peaks, Timeline, Work
from burnish.core.program import Program
from burnish.core.region import Region, Trial
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.judge import profiling
from burnish.judge.baselines import Baselines
from burnish.judge.entrant import Entrant
from burnish.judge.exam import Exam
from burnish.judge.heats import settle
from burnish.judge.outcome import verdict_of
from burnish.judge.regions import try_regions
from burnish.judge.timing import Times, Track
from burnish.workers.machine import Crew

_LEAST_SEATS = 8
"""So many Programs race together, if they fit on the device, however few the cores."""
_RETRIES = 2
_GATHER_S = 0.4
_CROWDED_RETRIES = 5
_CROWDED_WAIT_S = 3


class Judge:
    """Judges Programs for one Problem. Safe to call from several threads."""

    def __init__(self, crew: Crew, problem: Problem, settings: JudgeSettings) -> None:
        self._exam = Exam(crew, problem, settings)
        self.facts = self._exam.facts
        self._names = list(dict.fromkeys(["eager", *settings.baselines]))
        self._seats = min(max(_LEAST_SEATS, crew.machine.cores * 3 // 2), self._exam.seats)
        self._free_seats = self._seats
        self._seating = threading.Condition()
        self._threads = ThreadPoolExecutor(max(_LEAST_SEATS, self._seats) + len(self._names), "burnish-judge")
        self._lock = threading.Lock()
        self._track = Track(self._exam, self._await_builds)
        self._baselines = Baselines(problem, self.facts, settings, self._enter_once)
        self._members: dict[str, Future[list[Entrant]]] = {}
        self._entered: dict[str, Entrant] = {}
        self._entering: dict[str, threading.Lock] = {}
        self._builds = 0
        self._calm = threading.Condition()
        """Held to count builds, and by a build that must run with no other beside it."""
        self._abandoned = threading.Event()
        self._searching: set[Entrant] = set()
        self._leader: tuple[float, Entrant] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exam.crew.cancel()
        self._threads.shutdown(cancel_futures=True)

    def retire(self) -> None:
        """Ends every worker of the crew, which can then serve another judge."""
        self._threads.shutdown()
        for worker in list(self._exam.crew.workers):
            self._exam.crew.dismiss(worker)

    def start_baselines(self) -> None:
        """They take as long to compile as a whole search, so they build meanwhile."""
        for name in self._names:
            self._baseline(name)

    def abandon_search(self) -> None:
        """Ends the work on Programs whose Verdicts nobody awaits any more. Final judgements still run."""
        self._abandoned.set()
        for entrant in list(self._searching):
            entrant.abort()

    def blame_the_crowd(self) -> None:
        self._exam.blame_the_crowd()

    def try_regions(self, regions: Sequence[Region]) -> list[list[Trial]]:
        """For each Region, a Trial for each of its candidates."""
        return try_regions(self._exam, regions)

    def trace(self, program: Program) -> tuple[Timeline, tuple[ModuleTime, ...]] | None:
        """One call under the profiler, in a process of its own. None if the Program is not correct."""
        for _ in range(_RETRIES + 1):
            entrant = self._retry_if_crowded_out(self._qualify(program, needed=False))
            try:
                traced = entrant.trace()
            finally:
                entrant.dismiss()
            if not entrant.was_killed or self._abandoned.is_set():
                break
        return traced

    def trace_alone(self, program: Program) -> Timeline | str:
        return profiling.trace_alone(self._exam, program)

    def gauge(self) -> tuple[Work, Peaks]:
        return profiling.gauge(self._exam)[:2]

    def judge(self, programs: Sequence[Program], final: bool = False) -> list[Verdict]:
        """In a search, times against eager. `final` means fresh processes, more rounds, every baseline."""
        if self.facts.unverifiable:
            protocol = self._exam.settings.protocol
            return [Verdict("unverifiable", self.facts.unverifiable, protocol=protocol) for _ in programs]
        verdicts = []
        for start in range(0, len(programs), self._seats):
            batch = programs[start : start + self._seats]
            with self._seating:
                self._seating.wait_for(lambda batch=batch: self._free_seats >= len(batch))  # type: ignore[misc]
                self._free_seats -= len(batch)
            try:
                verdicts += self._judge_together(batch, final)
            finally:
                with self._seating:
                    self._free_seats += len(batch)
                    self._seating.notify_all()
        return verdicts

    def _judge_together(self, programs: Sequence[Program], final: bool, retries: int = 0) -> list[Verdict]:
        names = self._names if final else ["eager"]
        pending = {name: self._baseline(name) for name in names}
        if final and (leader := self._take_leader(None)):
            leader.dismiss()
        entrants = list(self._threads.map(lambda program: self._enter(program, final), programs))
        if self._abandoned.is_set() and not final:
            for entrant in entrants:
                entrant.dismiss()
            raise Stopped("The search has ended.")
        entrants = [self._retry_if_crowded_out(entrant) for entrant in entrants]
        times: Times = {}
        members: dict[str, list[Entrant]] = {}
        field, is_crowded = entrants, False
        if any(entrant.failure is None for entrant in entrants):
            members = {name: future.result() for name, future in pending.items()}
            field = list(
                dict.fromkeys([*entrants, *(member for found in members.values() for member in found)])
            )
            starters = [entrant for entrant in field if entrant.failure is None]
            times = settle(self._track, starters, members["eager"][0], final, self.facts.environment.on_gpu)
            if eager_ms := times.get(members["eager"][0]):
                inspected = [entrant for entrant in entrants if entrant.inspected]
                list(
                    self._threads.map(
                        lambda e: self._inspect(e, statistics.median(eager_ms) / 1e3), inspected
                    )
                )
            # Even one Program may have shared its race with other callers'.
            if is_crowded := any(entrant.out_of_memory for entrant in [*starters, members["eager"][0]]):
                self._exam.blame_the_crowd()
                if half := len(programs) // 2:  # They have crowded each other out.
                    self._clear_the_field(entrants)
                    halves = programs[:half], programs[half:]
                    return [verdict for some in halves for verdict in self._judge_together(some, final)]
        if (is_crowded or any(entrant.was_killed for entrant in field)) and retries < _RETRIES:
            self._clear_the_field(entrants)
            return self._judge_together(programs, final, retries + 1)
        if members and (failure := members["eager"][0].failure):
            if members["eager"][0].was_killed:
                raise Stopped(
                    "Something outside Burnish keeps killing its workers, perhaps for lack of memory."
                )
            raise ProblemError(
                f"The reference of {self._exam.problem.name} fails its own check. {failure.reason}"
            )
        verdicts = [entrant.failure or verdict_of(entrant, times, members) for entrant in entrants]
        times_ms = [None if e.inspected else v.time_ms for e, v in zip(entrants, verdicts, strict=True)]
        list(self._threads.map(self._keep_if_leading, entrants, times_ms))
        return verdicts

    def _inspect(self, entrant: Entrant, reference_s: float) -> None:
        entrant.inspect(reference_s)
        if entrant.failure is None and entrant.favours_the_familiar:
            backwards = Entrant(self._exam, entrant.program, inspected=True, backwards=True)
            backwards.qualify()
            backwards.inspect(reference_s)
            backwards.dismiss()
            entrant.cross_examine(backwards)

    def _enter(self, program: Program, final: bool) -> Entrant:
        """The rules' Programs are our own, and the one that wins is inspected in the final judgement."""
        inspected = final or program.origin != "rules"
        return (None if inspected else self._take_leader(program)) or self._qualify(program, final, inspected)

    def _clear_the_field(self, entrants: list[Entrant]) -> None:
        """A baseline that ran out of memory, or was killed, is built again."""
        for entrant in entrants:
            entrant.dismiss()
        with self._lock:
            for name, future in list(self._members.items()):
                if future.done() and any(m.out_of_memory or m.was_killed for m in future.result()):
                    del self._members[name]
            for key, entrant in list(self._entered.items()):
                if entrant.out_of_memory or entrant.was_killed:
                    del self._entered[key]

    def _qualify(self, program: Program, needed: bool = True, inspected: bool = False) -> Entrant:
        entrant = Entrant(self._exam, program, inspected)
        if not needed:
            self._searching.add(entrant)
            if self._abandoned.is_set():
                entrant.abort()
        with self._calm:
            self._builds += 1
        try:
            entrant.qualify()
        finally:
            with self._calm:
                self._builds -= 1
                self._searching.discard(entrant)
                self._calm.notify_all()
        return entrant

    def _await_builds(self) -> None:
        """A race pauses every build, so one with more Programs costs each of them less."""
        deadline = time.monotonic() + _GATHER_S
        while self._searching and time.monotonic() < deadline:
            time.sleep(0.01)

    def _retry_if_crowded_out(self, entrant: Entrant) -> Entrant:
        """Builds that run side by side can exhaust the device together, which is no fault of any one."""
        crew = self._exam.crew
        for attempt in range(_CROWDED_RETRIES):
            if not entrant.out_of_memory:
                break
            if crew.alone:
                with self._calm:
                    self._calm.wait_for(lambda: not self._builds)
                    return self._qualify(entrant.program, inspected=entrant.inspected)
            crew.cancelled.wait(_CROWDED_WAIT_S * attempt)
            entrant = self._qualify(entrant.program, inspected=entrant.inspected)
        if entrant.out_of_memory:
            self._exam.blame_the_crowd()
        return entrant

    def _baseline(self, name: str) -> Future[list[Entrant]]:
        with self._lock:
            if name not in self._members:
                self._members[name] = self._threads.submit(self._baselines.members, name)
            return self._members[name]

    def _enter_once(self, program: Program) -> Entrant:
        with self._entering.setdefault(program.id, threading.Lock()):
            if program.id not in self._entered:
                self._entered[program.id] = self._retry_if_crowded_out(self._qualify(program))
            return self._entered[program.id]

    def _keep_if_leading(self, entrant: Entrant, time_ms: float | None) -> None:
        """The fastest Program stays built, since a search measures its next ideas against it."""
        with self._lock:
            loser: Entrant | None = entrant
            if time_ms is not None and (self._leader is None or time_ms < self._leader[0]):
                loser, self._leader = self._leader and self._leader[1], (time_ms, entrant)
        if loser is not None:
            loser.dismiss()

    def _take_leader(self, program: Program | None) -> Entrant | None:
        with self._lock:
            if self._leader is None or (program is not None and self._leader[1].program.id != program.id):
                return None
            (_, entrant), self._leader = self._leader, None
            return entrant
