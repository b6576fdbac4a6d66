"""Runs beside a Program: puts its threads where they do not add noise to its time."""

import contextlib
import os
import threading
from collections.abc import Iterator


def spread_threads() -> None:
    """Moves the calling thread to the first core, and keeps its helpers on the others.

    The threads of a process that was paused can all wake on one core. Each parallel op then waits for
    a time slice, and calls take several times as long until the scheduler notices.
    """
    if not hasattr(os, "sched_setaffinity"):
        return
    cores = sorted(os.sched_getaffinity(0))
    others = [int(task) for task in os.listdir("/proc/self/task") if int(task) != threading.get_native_id()]
    os.sched_setaffinity(0, cores[:1])
    for thread in others:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cores[1:] or cores)
    os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def on_core(index: int | None) -> Iterator[None]:
    """Keeps the calling thread on one core. Cores differ in speed, the more so on a shared host."""
    if index is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[index % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
