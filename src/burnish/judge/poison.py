"""Runs beside a Program: makes memory that it has not written read as NaN."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, Literal
from unittest import mock

import torch

Poison = Literal["free", "new"]
"""What is free before the call; or on a GPU also what `empty` returns during it."""

_UNWRITTEN = ((torch, "empty"), (torch, "empty_like"), (torch, "empty_strided"), (torch.Tensor, "new_empty"))
_M_PERTURB = -6
_PATTERNS = (0xFF, 0x7F)
"""NaN; and in float32 a huge number, for code that passes over NaN, as a maximum can."""


@contextlib.contextmanager
def filled_at_birth(byte: int, device_type: str = "cuda") -> Iterator[None]:
    """For memory that is fresh from the driver, or that the call itself has freed.

    A torch function mode would be neater, but torch's transformer layers compute otherwise under one.
    """
    is_on = True

    def filling(function: Callable[..., Any]) -> Callable[..., Any]:
        def make(*args: Any, **kwargs: Any) -> Any:
            made = function(*args, **kwargs)
            is_new = is_on and "out" not in kwargs and type(made) is torch.Tensor
            # A graph would replay the fill.
            if (
                is_new
                and made.device.type == device_type
                and not (made.is_cuda and torch.cuda.is_current_stream_capturing())
            ):
                made.untyped_storage().fill_(byte)
            return made

        return make

    with torch.device(
        "cpu"
    ):  # Its first use lists torch's constructors for good, so it must see the real ones.
        torch.empty(0)
    try:
        with contextlib.ExitStack() as patches:
            for owner, name in _UNWRITTEN:
                patches.enter_context(mock.patch.object(owner, name, filling(getattr(owner, name))))
            yield
    finally:
        is_on = False


@contextlib.contextmanager
def poisoned_memory(on_gpu: bool, poison: Poison | None, turn: int = 0) -> Iterator[None]:
    """Free memory is often zeros, or an earlier answer, and either can pass for output."""
    if poison is None:
        yield
        return
    byte, tune = _PATTERNS[turn % 2], getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    if on_gpu:
        poison_device(byte)
    tune(_M_PERTURB, 0x100 | ~byte & 0xFF)  # glibc fills each allocation with the low byte's complement.
    try:
        with filled_at_birth(byte) if on_gpu and poison == "new" else contextlib.nullcontext():
            yield
    finally:
        tune(_M_PERTURB, 0)


def poison_device(byte: int = _PATTERNS[0]) -> None:
    """Fills the blocks that torch's allocator holds free."""
    torch.cuda.synchronize()
    fill = ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2
    for segment in torch.cuda.memory_snapshot():
        # In a CUDA graph's pool, a free block can still be the graph's.
        if tuple(segment["segment_pool_id"]) == (0, 0):
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    fill(ctypes.c_uint64(block["address"]), byte, ctypes.c_size_t(block["size"]))
    torch.cuda.synchronize()
