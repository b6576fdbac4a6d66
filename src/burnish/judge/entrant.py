"""The driver's handle on one Program in its own process: builds it, calls it and keeps its record."""

import contextlib
import random
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from burnish.core.errors import ProblemError
from burnish.core.papers import PAPER_CHECKS
from burnish.core.plain import from_plain, to_plain
from burnish.core.profile import ModuleTime, Timeline
from burnish.core.program import Program
from burnish.core.verdict import OutputError, Status, Verdict
from burnish.judge.exam import Exam
from burnish.workers.worker import Worker, WorkerFailure

_TIMEOUT_S = 300
_COMPILER_TIMEOUT_S = 1800
_IDLE_TIMEOUT_S = 45
_LEAST_OUTPUTS = 64
_WARM_UP_S = 0.004
"""A process that has just woken runs Python several times slower for about this long."""
_PATIENCE_S = 5
"""Slow calls get fewer than `_LEAST_OUTPUTS` checks once they have taken this long."""
_MOST_TRACED_CALLS = 5
_TRACED_S = 0.5
_TRACE_TIMEOUT_S = 300
"""For starting the profiler and reading its events, whatever the calls take."""


class _Wrong(Exception):
    pass


class _Unverifiable(Exception):
    pass


class Entrant:
    def __init__(self, exam: Exam, program: Program) -> None:
        self.program = program
        self.failure: Verdict | None = None
        self.out_of_memory = False
        self.call_s = 0.0
        """A rough time for one call, which sizes the bursts."""
        self.peak_bytes: int | None = None
        self.first_call_s: float | None = None
        self.mismatch: str | None = None
        self.clock_disagreed = False
        check = PAPER_CHECKS.get(exam.settings.protocol)
        self.test = f"{check.paper}'s looser check" if check else "every probe"
        self._exam = exam
        self._by_contract = check is None
        self._weights = exam.paper.timed
        self._worker: Worker | None = None
        self._errors: dict[str, OutputError] = {}
        self._relative_error: float | None = None
        self._checked = 0
        self._last_probe = 0
        self._timing = False
        self._aborted = False
        self._qualified = False
        self._fell_back = False
        trusted = program.origin == "baseline"
        chosen = None if trusted else exam.settings.program_timeout
        self._timeout = chosen or (_COMPILER_TIMEOUT_S if trusted or program.needs_compiler else _TIMEOUT_S)
        # A compiler may wait, idle, for another process that builds the same kernel.
        self._idle_timeout = None if chosen or program.needs_compiler else _IDLE_TIMEOUT_S

    def qualify(self) -> None:
        """Builds the Program and puts it through every probe."""
        paper, is_ours = self._exam.paper, self.program.origin in ("baseline", "rules")
        with self._exam.crew.building(), self._recording_failure():
            self._worker = self._exam.crew.spawn("burnish.judge.runner:Runner")
            if self._aborted:
                self.abort()
            self._call(
                "load",
                problem=to_plain(self._exam.problem),
                source=self.program.source,
                device=self._exam.facts.environment.device,
                mailbox=paper.mailbox,
                left=paper.switches,
                protocol=self._exam.settings.protocol,
            )
            for weights in sorted(range(len(paper.probes)), key=lambda index: index == paper.timed):
                self.mismatch = self._call(
                    "build", weights=weights, file=paper.weight_files[weights], alone=is_ours
                )
                self._weights = 0 if self.mismatch else weights
                if self.mismatch and weights != 0:
                    self._call("build", weights=0, file=paper.weight_files[0])
                self._sit_probes()
                if self.mismatch:
                    break
            if self.mismatch and paper.timed != 0:
                raise _Unverifiable(
                    "No probe has power under the given weights, and the Program cannot load others. "
                    "Keep the names of the reference's parameters."
                )
            if not is_ours and not self.mismatch:
                self._revisit_earlier_instances()
            with self._exam.mailbox:
                (shape,) = self._exam.ask("stage", weights=self._weights, probes=[0])
                self.peak_bytes = self._call("peak_bytes", weights=self._weights, shape=shape)
            self._call("rest")
            self._qualified = True

    def timed_burst(self, count: int) -> float | None:
        """The median time in ms of `count` calls, or None once it has failed. Needs the machine paused."""
        if self.failure is None:
            with self._recording_failure():
                self._timing = True
                # The first call after a pause finds the host's caches cold, so it is only checked.
                return 1e3 * statistics.median(self._burst(self._pick(count + 1))[1:])
        return None

    def keep_calling(self) -> None:
        """Tops up the checked outputs, to catch a Program that is right only at first, or only sometimes."""
        if self.failure is None and self._worker is not None and self._checked < _LEAST_OUTPUTS:
            deadline = self._worker.busy_s + _PATIENCE_S
            with self._recording_failure():
                while self._checked < _LEAST_OUTPUTS and self._worker.busy_s < deadline:
                    with self._exam.mailbox:
                        self._burst(self._pick(self._exam.paper.mailbox["slots"]))
                self._call("rest")

    def trace(self) -> tuple[Timeline, tuple[ModuleTime, ...]] | None:
        """Where a call's time goes, or None once it has failed. It must not be timed afterwards."""
        if self.failure is None:
            with self._recording_failure(), self._exam.mailbox:
                (shape,) = self._exam.ask("stage", weights=self._weights, probes=[0])
                calls = max(1, min(_MOST_TRACED_CALLS, int(_TRACED_S / max(self.call_s, 1e-6))))
                timeline, modules = self._call(
                    "trace", extra_s=_TRACE_TIMEOUT_S, weights=self._weights, shape=shape, calls=calls
                )
                return from_plain(Timeline, timeline), tuple(from_plain(ModuleTime, row) for row in modules)
        return None

    def rest(self) -> None:
        self._timing = False
        if self.failure is None:
            with self._recording_failure():
                self._call("rest")

    def abort(self) -> None:
        """Makes `qualify`, running in another thread, fail at once."""
        self._aborted = True
        if (worker := self._worker) is not None:
            worker.signal(signal.SIGKILL)

    def dismiss(self) -> None:
        if self._worker is not None:
            self._exam.crew.dismiss(self._worker)
            self._worker = None

    def verdict(self, status: Status, reason: str, notes: Sequence[str] = (), **measured: Any) -> Verdict:
        notes = [*self._exam.paper.notes, *notes]
        if self.mismatch:
            notes.append(f"The weights could not be varied: {self.mismatch}. Both were built under one seed.")
        if self._fell_back:
            notes.append(
                "The Program has no fast path for these inputs and weights, and took the reference's."
            )
        if self.clock_disagreed:
            notes.append("The clock in the Program's process disagreed with the judge's, whose time stands.")
        return Verdict(
            status,
            reason,
            errors=tuple(self._errors.values()),
            relative_error=self._relative_error,
            outputs_checked=self._checked,
            weights_varied=self._by_contract and not self.mismatch,
            peak_memory_bytes=self.peak_bytes,
            first_call_s=self.first_call_s,
            notes=tuple(notes),
            protocol=self._exam.settings.protocol,
            **measured,
        )

    def _sit_probes(self) -> None:
        exam, weights = self._exam, self._weights
        self._checked = 0
        with exam.mailbox:
            (shape,) = exam.ask("stage", weights=weights, probes=[0])
            self._call("fetch", shape=shape)
        assert self._worker is not None
        before = self._worker.busy_s
        self._call("first_call", weights=weights)
        self.first_call_s = self.first_call_s or self._worker.busy_s - before
        with exam.mailbox:
            self._check([0], reply := self._call("deliver", shape=shape))
        self._fell_back = reply["fell_back"]
        # Every burst has two calls or more, so that an output is held across the next call.
        order, slots = [*range(1, exam.paper.probes[weights]), 0], exam.paper.mailbox["slots"]
        for start in range(0, len(order), slots):
            probes = order[start : start + slots]
            with exam.mailbox:
                self.call_s = min(self._burst(probes if len(probes) > 1 else [*probes, order[0]]))
        self._last_probe = 0

    def _revisit_earlier_instances(self) -> None:
        """Derived weights that are kept in a global belong to whichever instance came last."""
        timed, checked = self._weights, self._checked
        try:
            for weights in set(range(len(self._exam.paper.probes))) - {timed}:
                self._weights = weights
                with self._exam.mailbox:
                    self._burst(self._pick(2))
        except _Wrong as wrong:
            raise _Wrong(f"{wrong}, once a second instance with other weights has run") from None
        self._weights, self._checked, self._last_probe = timed, checked, 0

    def _pick(self, count: int) -> list[int]:
        """Random probes, each differing from the one before it."""
        total, picked = self._exam.paper.probes[self._weights], []
        for _ in range(count):
            self._last_probe = (self._last_probe + random.randrange(1, max(2, total))) % total
            picked.append(self._last_probe)
        return picked

    def _burst(self, probes: list[int]) -> list[float]:
        assert self._worker is not None
        shapes = self._exam.ask("stage", weights=self._weights, probes=probes)
        warm_up_s = _WARM_UP_S if self._timing and self.call_s < _WARM_UP_S else 0.0
        with self._turn(self._worker):
            began = time.perf_counter()
            reply = self._call("calls", weights=self._weights, shapes=shapes, warm_up_s=warm_up_s)
            elapsed = time.perf_counter() - began
        self._check(probes, reply)
        seconds: list[float] = reply["seconds"]
        if self._timing and (min(seconds) <= 0 or elapsed > 2 * reply["total"] + 0.1):
            self.clock_disagreed = True
            return [elapsed / len(probes)] * len(probes)
        return seconds

    @contextlib.contextmanager
    def _turn(self, worker: Worker) -> Iterator[None]:
        """While timing, this is the one process that runs: idle threads of the others would spin."""
        if not self._timing:
            yield
            return
        self._exam.examiner.pause()
        worker.wake()
        try:
            yield
        finally:
            worker.pause()
            self._exam.examiner.wake()

    def _check(self, probes: list[int], reply: dict[str, Any]) -> None:
        if self._exam.facts.unverifiable:
            return  # No answer can be called wrong, but the calls can still be profiled.
        found = self._exam.ask("check", weights=self._weights, probes=probes, layouts=reply["layouts"])
        # The papers look neither at global settings nor at what becomes of an earlier output.
        if fault := (self._by_contract and reply["fault"]) or found.get("fault", (0, 0))[1]:
            raise _Wrong(fault)
        self._checked += len(probes)
        if found["relative_error"] is not None:
            self._relative_error = max(found["relative_error"], self._relative_error or 0.0)
        for error in (from_plain(OutputError, item) for slot in found["errors"] for item in slot):
            if error.share >= self._errors.get(error.output, error).share:
                self._errors[error.output] = error
        worst = max(self._errors.values(), key=lambda error: error.share, default=None)
        if worst is not None and worst.share > 1:
            raise _Wrong(
                f"{worst.output} is off with {worst.probe}: {worst.measure} error {worst.error:.3g}, "
                f"where {worst.limit:.3g} is allowed"
            )

    def _call(self, method: str, *, extra_s: float = 0, **arguments: Any) -> Any:
        assert self._worker is not None
        # Once it is built, a hang gets little patience: while timing, it stalls the whole machine.
        left = 20 + extra_s + 100 * self.call_s if self._qualified else self._timeout - self._worker.busy_s
        try:
            return self._worker.call(method, timeout=left, idle_timeout=self._idle_timeout, **arguments)
        except ProblemError as error:  # The examiner ran the same code, so the Program has broken it.
            raise WorkerFailure("raised", str(error)) from None

    @contextlib.contextmanager
    def _recording_failure(self) -> Iterator[None]:
        status: Status
        try:
            yield
            return
        except _Wrong as wrong:
            status, reason = "wrong", f"The Program is wrong: {wrong}."
        except _Unverifiable as doubt:
            status, reason = "unverifiable", str(doubt)
        except WorkerFailure as failure:
            self.out_of_memory = failure.kind == "out_of_memory"
            cause = str(failure).partition("\n")[0][:400].rstrip(".")
            if failure.kind == "timeout":
                status = "timeout"
                reason = f"The Program was stopped: {cause} (--program-timeout is {self._timeout:g} s)."
            else:
                status, reason = "failed", f"The Program failed: {cause}."
        assert self._worker is not None
        self.failure = self.verdict(status, reason, log=self._worker.log_tail())
        self.dismiss()
