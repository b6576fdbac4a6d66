"""This host's GPUs and cores, counted without starting CUDA and divided among Machines."""

import contextlib
import functools
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from burnish.core.errors import Stopped


def visible_gpus() -> list[str]:
    """What stands for `cuda:0`, `cuda:1` and so on in `CUDA_VISIBLE_DEVICES`. Some may not be usable."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in chosen.split(",")]
        # CUDA reads the list up to its first invalid entry, and -1 is the usual way to hide every GPU.
        return names[: next((i for i, name in enumerate(names) if name[:1] in ("", "-")), None)]
    return [str(index) for index in range(len(list(Path("/dev").glob("nvidia[0-9]*"))))]


def pinned_to(index: int) -> str:
    """The `CUDA_VISIBLE_DEVICES` under which this process's `cuda:index` is the only GPU."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return str(index)
    return "".join(visible_gpus()[index : index + 1])


def own_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def shared_out(cores: list[int], parts: int) -> list[list[int]]:
    """Where there are enough, no two parts have one physical core, so builds leave another's timing alone."""
    cores = sorted(cores, key=_physical)
    starts = [len(cores) * part // parts for part in range(parts + 1)]
    return [sorted(cores[starts[i] : max(starts[i + 1], starts[i] + 1)]) for i in range(parts)]


@contextlib.contextmanager
def bequeathing(cores: Sequence[int]) -> Iterator[None]:
    """A process that this thread starts meanwhile keeps to those cores, and so do its children."""
    if not (cores and hasattr(os, "sched_setaffinity")):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextlib.contextmanager
def turn_on(card: str, cancelled: threading.Event) -> Iterator[None]:
    lock = _lock_of(card)
    while True:
        if cancelled.is_set():
            raise Stopped("The work was cancelled.")
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=1, poll_interval=0.005)
            break
    try:
        yield
    finally:
        lock.release()


@functools.cache
def _lock_of(card: str) -> filelock.BaseFileLock:
    # Each worker of a cluster may have a TMPDIR of its own.
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
    return filelock.FileLock(Path(folder, f"burnish-{os.getuid()}-{card}.lock"))


def _physical(core: int) -> int:
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
        return int(siblings.replace("-", ",").split(",")[0])
    except (OSError, ValueError):
        return core
