"""Runs beside a Program: the most memory that one instance of it holds during a call."""

import gc
import itertools
from collections.abc import Callable

import torch


def resident_bytes(on_gpu: bool) -> int:
    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()
    tensors = (x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter))
    storages = (x.untyped_storage() for x in tensors if x.layout == torch.strided and x.is_cpu)
    return sum({storage._cdata: storage.nbytes() for storage in storages}.values())


def peak_bytes(call: Callable[[], object], on_gpu: bool) -> int:
    """On a GPU this is reserved memory, since allocated memory leaves out a CUDA graph's pool."""
    resident = resident_bytes(on_gpu)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        call()
        return torch.cuda.max_memory_reserved()
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        call()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = (event.nbytes() for event in events if event.name() == "[memory]")
    return resident + max(itertools.accumulate(changes, initial=0))
