"""Runs beside a Program: the most memory that one instance of it holds during a call."""

import gc
import itertools
from collections.abc import Callable

import torch


class Footprint:
    """Counts from when it is made, which is before the instance is."""

    def __init__(self, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        _release()
        self._reserved = torch.cuda.memory_reserved() if on_gpu else 0
        self._allocated = torch.cuda.memory_allocated() if on_gpu else _host_bytes()

    def peak_bytes(self, call: Callable[[], object]) -> int:
        _release()
        if not self._on_gpu:
            return max(0, _host_peak_bytes(call) - self._allocated)
        torch.cuda.reset_peak_memory_stats()
        call()
        # Allocated memory leaves out a CUDA graph's pool; reserved memory, what fits in earlier segments.
        reserved = torch.cuda.max_memory_reserved() - self._reserved
        return max(0, reserved, torch.cuda.max_memory_allocated() - self._allocated)


def _release() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _host_bytes() -> int:
    tensors = (x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter))
    storages = (x.untyped_storage() for x in tensors if x.layout == torch.strided and x.is_cpu)
    return sum({storage._cdata: storage.nbytes() for storage in storages}.values())


def _host_peak_bytes(call: Callable[[], object]) -> int:
    resident = _host_bytes()
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        call()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = (event.nbytes() for event in events if event.name() == "[memory]")
    return resident + max(itertools.accumulate(changes, initial=0))
