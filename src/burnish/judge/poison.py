"""Runs beside a Program: makes memory that it has not written read as NaN."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch

_M_PERTURB = -6
_ALL_ONES = 0x100
"""glibc fills each allocation with the complement of this value's low byte."""


@contextlib.contextmanager
def poisoned_memory(on_gpu: bool) -> Iterator[None]:
    """Free memory is often zeros, or an earlier answer, and either can pass for output."""
    if on_gpu:
        poison_device()
        yield
        return
    tune = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    tune(_M_PERTURB, _ALL_ONES)
    try:
        yield
    finally:
        tune(_M_PERTURB, 0)


def poison_device() -> None:
    """Fills the blocks that torch's allocator holds free."""
    torch.cuda.synchronize()
    fill = ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2
    for segment in torch.cuda.memory_snapshot():
        # In a CUDA graph's pool, a free block can still be the graph's.
        if tuple(segment["segment_pool_id"]) == (0, 0):
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    fill(
                        ctypes.c_uint64(block["address"]),
                        ctypes.c_ubyte(0xFF),
                        ctypes.c_size_t(block["size"]),
                    )
