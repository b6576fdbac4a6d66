"""Runs beside a Program on a GPU: delays streams, so that a missing wait gives a wrong answer."""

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


class Streams:
    def __init__(self) -> None:
        self._pools = [[torch.cuda.Stream(priority=level) for _ in range(_POOLED)] for level in (0, -1)]
        self.own = self._pools[0][0]
        """For a caller that is not on the default stream."""
        torch.cuda._sleep(1)

    def while_delayed(
        self, delay: Delay, call_s: float, reset: Callable[[], None], work: Callable[[], None]
    ) -> None:
        """Queues `work` while streams sleep. If they wake before it is all queued, they sleep longer."""
        delay_s = _LEAST_S + 2 * call_s
        for _ in range(_TRIES):
            reset()
            torch.cuda.synchronize()
            awake = None
            for stream, extra_s in self._sleepers(delay):
                with torch.cuda.stream(stream):
                    torch.cuda._sleep(int((min(delay_s, _MOST_S) + extra_s) * _CYCLES_PER_S))
                awake = awake or stream.record_event()
            work()
            in_time = awake is not None and not awake.query()
            torch.cuda.synchronize()
            if in_time or delay_s >= _MOST_S:
                return
            delay_s *= 5

    def _sleepers(self, delay: Delay) -> list[tuple[torch.cuda.Stream, float]]:
        caller, default = torch.cuda.current_stream(), torch.cuda.default_stream()
        if delay == "caller" or caller != default:
            return [(caller if delay == "caller" else default, 0.0)]
        turns = [stream for pool in self._pools for stream in pool][:: 1 if delay == "rising" else -1]
        return [(stream, turn * _STEP_S) for turn, stream in enumerate(turns)]
