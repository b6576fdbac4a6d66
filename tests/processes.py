"""Waits on conditions and on processes, without assuming how fast the machine is."""

import time

import psutil


def wait_until(condition, patience_s=180):
    deadline = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)
    return found


def is_gone(process):
    """An orphan stays a zombie where nothing reaps it, as in some containers."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
