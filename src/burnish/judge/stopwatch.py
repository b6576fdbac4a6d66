"""Runs in a worker: the wall time of one call, with the device synchronised and its L2 cache cold."""

import ctypes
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
        self._card: Any = torch.cuda.get_device_properties() if self.on_gpu else None
        cache_bytes = getattr(self._card, "L2_cache_size", 0)
        self._evict = torch.empty(2 * cache_bytes, dtype=torch.uint8, device=device).zero_
        # Lines that a Program has marked as persisting would outlast the eviction.
        self._unpin = ctypes.CDLL("libcuda.so.1").cuCtxResetPersistingL2Cache if self.on_gpu else lambda: 0

    def floor_s(self, size: int) -> float:
        """The least time to move so many bytes, less what may stay in the cache. 0 on a CPU."""
        if not self.on_gpu:
            return 0.0
        bytes_per_s = 2 * 1e3 * self._card.memory_clock_rate * self._card.memory_bus_width / 8
        return float(max(0, size - self._card.L2_cache_size) / bytes_per_s) if bytes_per_s else 0.0

    def timed(self, call: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, float]:
        """The output, and the seconds that it took."""
        clock, synchronize = self.clock, self.synchronize
        args, kwargs = split(arguments)
        self._unpin()
        self._evict()
        synchronize()
        began = clock()
        output = call(*args, **kwargs)
        synchronize()
        return output, clock() - began
