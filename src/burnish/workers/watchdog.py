"""Holds workers and their children to the stated limits, during calls and between them."""

import contextlib
import os
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from burnish.core import limits
from burnish.workers.shortage import HostMemory

_GLANCE_S = 0.05
_SURVEY_S = 0.5
_TIMING_SURVEY_S = 3
"""A survey reads every process of the machine, which takes the driver some milliseconds."""
_SUDDEN_SHARE = 0.02
_SUDDEN_TASKS = 128
_RESERVE_SHARE = 0.05
_GIB = 2**30


@dataclass(eq=False)
class Ward:
    """One worker, as the watchdog knows it."""

    pid: int
    folder: Path
    log: int
    """A descriptor, since the worker can put anything under the log's name."""
    memory_cap: int
    confined: bool = False
    paused: bool = False
    breach: str | None = None
    """The limit that it was killed for."""
    sacrificed: bool = False
    """Whether it was killed within its limits, to keep the machine alive."""
    is_greedy: bool = False
    """Whether it last held more than its fair share of memory."""


class Watchdog:
    def __init__(self, server: int) -> None:
        self._server = psutil.Process(server)
        self._memory = HostMemory()
        self._wards: set[Ward] = set()
        self._lock = threading.Lock()
        """Held to kill, so that no number is signalled once another process may have it."""
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="burnish-watchdog", daemon=True)
        self._thread.start()

    def add(self, ward: Ward) -> None:
        ward.memory_cap = min(ward.memory_cap, int(limits.HOST_MEMORY_SHARE * self._memory.total))
        with self._lock:
            self._wards.add(ward)

    def remove(self, ward: Ward) -> None:
        with self._lock:
            self._wards.discard(ward)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        """A glance costs microseconds, and brings the next survey forward if something grows fast."""
        surveyed, most_available, fewest_tasks = time.monotonic(), self._memory.available(), _tasks()
        while not self._closed.wait(_GLANCE_S):
            with self._lock:
                wards = [ward for ward in self._wards if not ward.breach and not ward.sacrificed]
            if not wards:
                continue
            # A process or a file can vanish at any step, and the next glance is soon.
            with contextlib.suppress(OSError, psutil.Error):
                available, tasks = self._memory.available(), _tasks()
                most_available, fewest_tasks = max(most_available, available), min(fewest_tasks, tasks)
                period = _TIMING_SURVEY_S if any(ward.paused for ward in wards) else _SURVEY_S
                if (
                    time.monotonic() - surveyed > period
                    or most_available - available > _SUDDEN_SHARE * self._memory.total
                    or tasks - fewest_tasks > _SUDDEN_TASKS
                ):
                    self._survey([ward for ward in wards if not ward.paused])
                    surveyed, most_available, fewest_tasks = time.monotonic(), available, tasks

    def _survey(self, wards: list[Ward]) -> None:
        families = self._families()
        for ward in wards:
            with contextlib.suppress(OSError):
                if breach := self._breach(ward, families.get(ward.pid, [])):
                    self._kill(ward, breach)
        reserve = _RESERVE_SHARE * self._memory.total
        if self._memory.available() > reserve:
            return
        with self._lock:
            if any(
                (ward.breach or ward.sacrificed) and _resident(families.get(ward.pid, []))
                for ward in self._wards
            ):
                return  # Its memory is about to come back.
        held = {ward: _held(families.get(ward.pid, []), reserve) for ward in wards if ward.confined}
        if held and held[largest := max(held, key=held.__getitem__)] > reserve:
            blame = f"it took {held[largest] / _GIB:.1f} GiB of host memory, and the machine had no more"
            # Not `is_greedy`: a worker that is filling the machine has grown since that reading.
            greedy = held[largest] > limits.HOST_MEMORY_FAIR_SHARE * self._memory.total
            self._kill(largest, blame if greedy else None)

    def _breach(self, ward: Ward, family: list[psutil.Process]) -> str | None:
        if ward.confined and len(family) > limits.PROCESSES:
            return f"it had more than {limits.PROCESSES} processes"
        fair = limits.HOST_MEMORY_FAIR_SHARE * self._memory.total
        held = _held(family, min(fair, ward.memory_cap))
        ward.is_greedy = held > fair or (ward.is_greedy and not held)
        if held > ward.memory_cap:
            return f"it took more than {ward.memory_cap / _GIB:.1f} GiB of host memory"
        if os.fstat(ward.log).st_size > limits.OUTPUT_BYTES:
            return f"it printed more than {limits.OUTPUT_BYTES / 2**20:g} MiB"
        return folder_breach(ward.folder) if ward.confined else None

    def _families(self) -> dict[int, list[psutil.Process]]:
        """By worker. A worker adopts its orphans, so that none leaves its family."""
        heads: dict[int, int] = {}
        families: dict[int, list[psutil.Process]] = {}
        for process in self._server.children(recursive=True):  # Parents come before their children.
            with contextlib.suppress(psutil.Error):
                heads[process.pid] = head = heads.get(process.ppid(), process.pid)
                families.setdefault(head, []).append(process)
        return families

    def _kill(self, ward: Ward, breach: str | None) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError, PermissionError):
            if ward in self._wards:
                ward.breach, ward.sacrificed = breach, breach is None
                os.killpg(ward.pid, signal.SIGKILL)


def folder_breach(folder: Path) -> str | None:
    size, count, pending = 0, 0, [str(folder)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                count, size = count + 1, size + 512 * entry.stat(follow_symlinks=False).st_blocks
                if size > limits.FOLDER_BYTES:
                    return f"it wrote more than {limits.FOLDER_BYTES / _GIB:g} GiB to its folder"
                if count > limits.FOLDER_FILES:
                    return f"it made more than {limits.FOLDER_FILES} files"
                pending += [entry.path] * entry.is_dir(follow_symlinks=False)
    return None


def _held(family: list[psutil.Process], exact_above: float) -> int:
    """Forks share most of their pages. Counting each once is slow, so it is done only where it matters."""
    if (resident := _resident(family)) <= exact_above or len(family) == 1:
        return resident
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total


def _resident(family: list[psutil.Process]) -> int:
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def _tasks() -> int:
    """The machine's processes and threads, or 0 where it does not say."""
    try:
        return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    except (OSError, ValueError, IndexError):
        return 0
