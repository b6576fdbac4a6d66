"""The judge: Programs in, Verdicts out."""

import statistics
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from burnish.core.errors import ProblemError, Stopped
from burnish.core.problem import Problem
from burnish.core.profile import ModuleTime, Timeline
from burnish.core.program import Program
from burnish.core.region import Region, Trial
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.judge.baselines import Baselines
from burnish.judge.entrant import Entrant
from burnish.judge.exam import Exam
from burnish.judge.regions import try_regions
from burnish.judge.timing import race
from burnish.workers.machine import Crew

_SEARCH_ROUNDS = 9
"""The fewest whose interval survives one disturbed round."""
_FINAL_ROUNDS = 24
_MOST_HEATS = 3
_MOST_SEATS = 8
_CROWDED_RETRIES = 5
_CROWDED_WAIT_S = 3


class Judge:
    """Judges Programs for one Problem. Safe to call from several threads."""

    def __init__(self, crew: Crew, problem: Problem, settings: JudgeSettings) -> None:
        self._exam = Exam(crew, problem, settings)
        self.facts = self._exam.facts
        self._names = list(dict.fromkeys(["eager", *settings.baselines]))
        self._seats = min(_MOST_SEATS, self._exam.seats)
        self._free_seats = self._seats
        self._seating = threading.Condition()
        self._threads = ThreadPoolExecutor(_MOST_SEATS + len(self._names), "burnish-judge")
        self._lock = threading.Lock()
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
        entrant = self._retry_if_crowded_out(self._qualify(program, needed=False))
        try:
            return entrant.trace()
        finally:
            entrant.dismiss()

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

    def _judge_together(self, programs: Sequence[Program], final: bool) -> list[Verdict]:
        names = self._names if final else ["eager"]
        pending = {name: self._baseline(name) for name in names}
        if final and (leader := self._take_leader(None)):
            leader.dismiss()
        entrants = list(
            self._threads.map(lambda p: self._take_leader(p) or self._qualify(p, final), programs)
        )
        if self._abandoned.is_set() and not final:
            for entrant in entrants:
                entrant.dismiss()
            raise Stopped("The search has ended.")
        entrants = [self._retry_if_crowded_out(entrant) for entrant in entrants]
        times: dict[Entrant, list[float]] = {}
        members: dict[str, list[Entrant]] = {}
        if any(entrant.failure is None for entrant in entrants):
            members = {name: future.result() for name, future in pending.items()}
            field = dict.fromkeys([*entrants, *(member for found in members.values() for member in found)])
            starters = [entrant for entrant in field if entrant.failure is None]
            times = self._race(starters, members["eager"][0], _FINAL_ROUNDS if final else _SEARCH_ROUNDS)
            # The rules' Programs are our own, and the one that wins is judged again.
            for entrant in entrants:
                if final or entrant.program.origin != "rules":
                    entrant.keep_calling()
            if any(entrant.out_of_memory for entrant in starters):
                self._exam.blame_the_crowd()
                if half := len(programs) // 2:  # They have crowded each other out.
                    self._clear_the_field(entrants)
                    return [
                        v
                        for some in (programs[:half], programs[half:])
                        for v in self._judge_together(some, final)
                    ]
            if failure := members["eager"][0].failure:
                raise ProblemError(
                    f"The reference of {self._exam.problem.name} fails its own check. {failure.reason}"
                )
        verdicts = [entrant.failure or _verdict(entrant, times, members) for entrant in entrants]
        times_ms = [None if final else verdict.time_ms for verdict in verdicts]
        list(self._threads.map(self._keep_if_leading, entrants, times_ms))
        return verdicts

    def _clear_the_field(self, entrants: list[Entrant]) -> None:
        """A baseline that ran out of memory is built again."""
        for entrant in entrants:
            entrant.dismiss()
        with self._lock:
            for name, future in list(self._members.items()):
                if future.done() and any(member.out_of_memory for member in future.result()):
                    del self._members[name]
            for key in [key for key, entrant in list(self._entered.items()) if entrant.out_of_memory]:
                del self._entered[key]

    def _race(self, starters: list[Entrant], eager: Entrant, rounds: int) -> dict[Entrant, list[float]]:
        """Adds rounds while other work on the machine hides a large gain."""
        times = race(self._exam, starters, rounds)
        for _ in range(_MOST_HEATS - 1):
            gains = [Ratio.of(times[eager], own) for own in times.values()] if eager in times else []
            if not any(gain.is_inconclusive for gain in gains):
                break
            more = race(self._exam, list(times), rounds)
            times = {entrant: times[entrant] + found for entrant, found in more.items()}
        return times

    def _qualify(self, program: Program, needed: bool = True) -> Entrant:
        entrant = Entrant(self._exam, program)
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
                self._calm.notify_all()
        self._searching.discard(entrant)
        return entrant

    def _retry_if_crowded_out(self, entrant: Entrant) -> Entrant:
        """Builds that run side by side can exhaust the device together, which is no fault of any one."""
        crew = self._exam.crew
        for attempt in range(_CROWDED_RETRIES):
            if not entrant.out_of_memory:
                break
            if crew.alone:
                with self._calm:
                    self._calm.wait_for(lambda: not self._builds)
                    return self._qualify(entrant.program)
            crew.cancelled.wait(_CROWDED_WAIT_S * attempt)
            entrant = self._qualify(entrant.program)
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


def _verdict(
    entrant: Entrant, times: dict[Entrant, list[float]], members: dict[str, list[Entrant]]
) -> Verdict:
    median = {other: statistics.median(rounds) for other, rounds in times.items()}
    speedup, baselines, notes = {}, {}, []
    for name, tried in members.items():
        outcomes = {m.program.label: m.failure.reason if m.failure else f"{median[m]:.4g} ms" for m in tried}
        if best := min((m for m in tried if m.failure is None), key=median.__getitem__, default=None):
            speedup[name] = Ratio.of(times[best], times[entrant])
            baselines[name] = Baseline(best.program.label, median[best], best.peak_bytes, outcomes)
            if name != "eager" and all(m.failure for m in tried if m.program.needs_compiler):
                notes.append(f"No compiled member of {name} passed the probes, so it is a weak opponent.")
        else:
            notes.append(f"The baseline {name} could not be measured. {' '.join(outcomes.values())}")
    return entrant.verdict(
        "correct",
        f"The Program passed {entrant.test}.",
        notes,
        time_ms=median[entrant],
        rounds_ms=tuple(times[entrant]),
        speedup=speedup,
        baselines=baselines,
    )
