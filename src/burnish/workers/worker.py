"""The driver's handle on one worker process."""

import contextlib
import os
import selectors
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import psutil

from burnish.core.errors import ProblemError, Stopped
from burnish.core.plain import to_plain
from burnish.workers import child, wire
from burnish.workers.confinement.policy import Role, policy
from burnish.workers.launcher import Launcher

_POLL_S = 0.25
_IDLE_LOOKS = 8
_LOG_TAIL = 6000
_LOG_LIMIT = 256 * 2**20


class WorkerFailure(Exception):
    """A call raised, killed its process or passed a limit."""

    def __init__(self, kind: Literal["raised", "died", "timeout", "out_of_memory"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Worker:
    def __init__(
        self, launcher: Launcher, target: str, folder: Path, cancelled: threading.Event, memory_cap: int
    ) -> None:
        self.folder = folder
        self.busy_s = 0.0
        """Time spent in calls so far. Time spent paused for another's timing does not count."""
        self._launcher = launcher
        self._cancelled = cancelled
        self._memory_cap = memory_cap
        self._paused = False
        self._exit_code: int | None = None
        self._ending = threading.Lock()
        self.pid, self._link = launcher.fork(target, folder)
        self._process = psutil.Process(self.pid)

    def call(
        self, method: str, *, timeout: float, idle_timeout: float | None = None, **arguments: Any
    ) -> Any:
        """`idle_timeout` ends a call early that uses no CPU time at all for so long."""
        try:
            wire.send(self._link, {"method": method, "arguments": arguments})
            self._wait(timeout, idle_timeout)
            reply = wire.receive(self._link)
        except (EOFError, OSError, ValueError):
            self._raise_if_cancelled()
            raise WorkerFailure("died", f"the process {_ending(self.kill())}") from None
        if "value" in reply:
            return reply["value"]
        error = reply["error"]
        if error["out_of_memory"]:
            raise WorkerFailure("out_of_memory", error["message"])
        if error["problem"]:
            raise ProblemError(error["message"])
        raise WorkerFailure("raised", error["message"])

    def confine(
        self, readable: Sequence[str] = (), writable: Sequence[str] = (), role: Role = "program"
    ) -> None:
        """Confines it and its children from now on. It must be the first call, before any thread starts.

        `confinement.policy.problem_files(problem)` lists what a Problem needs among `readable`.
        """
        self.call(child.CONFINE, timeout=60, policy=to_plain(policy(readable, writable, role)))

    def pause(self) -> None:
        self._paused = True
        self.signal(signal.SIGSTOP)

    def wake(self) -> None:
        self.signal(signal.SIGCONT)
        self._paused = False

    def signal(self, number: int) -> None:
        if self._exit_code is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def kill(self) -> int:
        with self._ending:
            if self._exit_code is None:
                self._exit_code = self._launcher.reap(self.pid)
                self._link.close()
            return self._exit_code

    @property
    def ended(self) -> bool:
        """Whether the process is gone, and with it its share of the device."""
        try:
            return self._process.status() == psutil.STATUS_ZOMBIE and self._process.num_threads() <= 1
        except psutil.Error:
            return True

    def log_tail(self) -> str:
        try:
            with (self.folder / child.LOG).open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
                return log.read(_LOG_TAIL).decode(errors="replace").replace(f"{self.folder}{os.sep}", "")
        except FileNotFoundError:
            return ""

    def _wait(self, timeout: float, idle_timeout: float | None) -> None:
        began = active = looked = self.busy_s
        cpu_s = 0.0
        with selectors.PollSelector() as selector:
            selector.register(self._link, selectors.EVENT_READ)
            while True:
                before = time.monotonic()
                ready = selector.select(_POLL_S)
                if not self._paused:
                    # The cap keeps a suspended driver or machine from using up the deadline.
                    self.busy_s += min(time.monotonic() - before, 4 * _POLL_S)
                if ready:
                    return
                self._raise_if_cancelled()
                if self._paused:
                    continue
                if self.busy_s - began > timeout:
                    self._end("timeout", "it passed its deadline")
                # Finding its children reads every process of the machine, so it is done seldom.
                if idle_timeout is not None and self.busy_s - looked > idle_timeout / _IDLE_LOOKS:
                    looked = self.busy_s
                    if abs((used := self._cpu_s()) - cpu_s) > 0.5:
                        cpu_s, active = used, looked
                    if looked - active > idle_timeout:
                        self._end("timeout", f"it did no work for {idle_timeout:g} s")
                self._check_limits()

    def _check_limits(self) -> None:
        with contextlib.suppress(psutil.Error, FileNotFoundError):
            if self._process.status() == psutil.STATUS_ZOMBIE:
                raise EOFError  # One of its own children still holds the socket open.
            if self._process.memory_info().rss > self._memory_cap:
                self._end("died", f"it took more than {self._memory_cap / 2**30:.0f} GiB of host memory")
            if (self.folder / child.LOG).stat().st_size > _LOG_LIMIT:
                self._end("died", f"it printed more than {_LOG_LIMIT // 2**20} MiB")

    def _cpu_s(self) -> float:
        total = 0.0
        with contextlib.suppress(psutil.Error):
            for process in (self._process, *self._process.children(recursive=True)):
                total += sum(process.cpu_times()[:4])
        return total

    def _end(self, kind: Literal["died", "timeout"], message: str) -> None:
        self.kill()
        raise WorkerFailure(kind, message)

    def _raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Stopped("The work was cancelled.")


def _ending(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
