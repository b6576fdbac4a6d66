"""Runs beside a Program on a GPU: delays streams, so that a missing wait gives a wrong answer."""

import ctypes
from collections.abc import Callable
from typing import Literal

import torch

Delay = Literal["caller", "rising", "falling"]
"""Of the caller's stream; or of all others, which wake in turn, so that a wait for one covers no other."""

_CYCLES_PER_S = 2e9
_POOLED = 32
"""torch hands out so many streams of each priority, in turn."""
_LEAST_S, _MOST_S, _STEP_S = 0.003, 0.5, 1e-4
_TRIES = 3
_NON_BLOCKING = 1


def new_stream() -> torch.cuda.Stream:
    """One that does not wait for the default stream. Asking torch for one would make its whole pool."""
    handle = ctypes.c_void_p()
    torch.cuda.synchronize()
    if ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), _NON_BLOCKING) or not handle.value:
        return torch.cuda.Stream()
    return torch.cuda.ExternalStream(handle.value)


def while_delayed(delay: Delay, call_s: float, reset: Callable[[], None], work: Callable[[], None]) -> None:
    """Queues `work` while streams sleep. If they wake before it is all queued, they sleep longer."""
    delay_s, sleepers = _LEAST_S + 2 * call_s, _sleepers(delay)
    torch.cuda._sleep(1)
    for _ in range(_TRIES):
        reset()
        torch.cuda.synchronize()
        awake = torch.cuda.Event()
        for turn, stream in enumerate(sleepers):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(int((min(delay_s, _MOST_S) + turn * _STEP_S) * _CYCLES_PER_S))
            if not turn:
                awake.record(stream)
        work()
        in_time = not awake.query()
        torch.cuda.synchronize()
        if in_time or delay_s >= _MOST_S:
            return
        delay_s *= 5


def _sleepers(delay: Delay) -> list[torch.cuda.Stream]:
    caller, default = torch.cuda.current_stream(), torch.cuda.default_stream()
    if delay == "caller" or caller != default:
        return [caller if delay == "caller" else default]
    pool = [torch.cuda.Stream(priority=level) for level in (0, -1) for _ in range(_POOLED)]
    return pool if delay == "rising" else pool[::-1]
