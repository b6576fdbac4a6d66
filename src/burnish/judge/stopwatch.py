"""Runs in a worker: the wall time of one call, with the device synchronised and its L2 cache cold."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from burnish.calls.keywords import split


class Stopwatch:
    """Binds its clocks when it is made, so that a Program that patches them later changes nothing."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        self.clock = time.perf_counter
        self.synchronize = torch._C._cuda_synchronize if self.on_gpu else lambda: None
        cache_bytes = torch.cuda.get_device_properties().L2_cache_size if self.on_gpu else 0
        self._evict = torch.empty(2 * cache_bytes, dtype=torch.uint8, device=device).zero_

    def timed(self, call: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, float]:
        """The output, and the seconds that it took."""
        clock, synchronize = self.clock, self.synchronize
        args, kwargs = split(arguments)
        self._evict()
        synchronize()
        began = clock()
        output = call(*args, **kwargs)
        synchronize()
        return output, clock() - began
