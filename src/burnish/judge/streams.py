"""Runs beside a Program on a GPU: delays streams, so that a missing wait gives a wrong answer."""

from collections.abc import Callable

import torch

_CYCLES_PER_S = 2e9
_POOLED = 32
"""torch hands out so many streams of each priority, in turn."""
_LEAST_S, _MOST_S = 0.004, 0.5
_TRIES = 3


def side_streams() -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(priority=priority) for priority in (0, -1) for _ in range(_POOLED)]


def while_delayed(
    streams: list[torch.cuda.Stream], call_s: float, reset: Callable[[], None], work: Callable[[], None]
) -> None:
    """Queues `work` while `streams` are busy. If they wake before it is all queued, they sleep longer."""
    delay_s = _LEAST_S + 2 * call_s
    for _ in range(_TRIES):
        reset()
        torch.cuda.synchronize()
        for stream in streams:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(int(min(delay_s, _MOST_S) * _CYCLES_PER_S))
            if stream is streams[0]:
                awake = stream.record_event()
        work()
        in_time = not awake.query()
        torch.cuda.synchronize()
        if in_time or delay_s >= _MOST_S:
            return
        delay_s *= 5
