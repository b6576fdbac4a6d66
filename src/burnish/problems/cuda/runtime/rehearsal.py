"""Finds the faults that torch's allocator hides, once, so that timed calls need not poison their outputs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from burnish.problems.cuda.runtime.compiling import KernelError

MARGIN = 2**16


class Pointer(NamedTuple):
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    role: str


def rehearse(
    launch: Callable[[list[int]], None], pointers: list[Pointer], inputs: tuple[torch.Tensor, ...]
) -> None:
    """Runs the kernel on copies amid bytes of 255 (NaN as floats), then of 0. The results must agree."""
    first, second = (run_amid(fill, launch, pointers, inputs) for fill in (255, 0))
    for pointer in first:
        a, b = first[pointer], second[pointer]
        if count := int((a.isnan() & ~b.isnan() if a.is_floating_point() else a != b).sum()):
            raise KernelError(
                f"{count} of the {a.numel()} elements of {pointer.name} depend on what memory held before. "
                "The kernel leaves them unwritten, adds to an output that is not zeroed, "
                "reads out of bounds, or has a race"
            )


def run_amid(
    fill: int, launch: Callable[[list[int]], None], pointers: list[Pointer], inputs: tuple[torch.Tensor, ...]
) -> dict[Pointer, torch.Tensor]:
    """What the kernel leaves in the tensors that it may write."""
    memories, tensors, given = [], {}, iter(inputs)
    for pointer in pointers:
        size = math.prod(pointer.shape) * pointer.dtype.itemsize
        memories.append(torch.full((size + 2 * MARGIN,), fill, dtype=torch.uint8, device=inputs[0].device))
        dtype = torch.uint8 if pointer.dtype == torch.bool else pointer.dtype
        tensor = tensors[pointer] = memories[-1][MARGIN:-MARGIN].view(dtype).view(pointer.shape)
        if pointer.role == "zeroed":
            tensor.zero_()
        elif pointer.role != "output":
            tensor.copy_(next(given).detach())
    launch([tensor.data_ptr() for tensor in tensors.values()])
    for pointer, memory in zip(pointers, memories, strict=True):
        for side, margin in (("before the start", memory[:MARGIN]), ("past the end", memory[-MARGIN:])):
            if bool((margin != fill).any()):
                raise KernelError(f"The kernel writes out of bounds, {side} of {pointer.name}")
    return {pointer: tensor for pointer, tensor in tensors.items() if pointer.role != "input"}
