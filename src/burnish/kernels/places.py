"""How every kernel sees a tensor of any strides: as batches of rows and columns, each a run of axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

Axes = Sequence[tuple[int, int]]
Layout = Callable[[Sequence[int]], tuple[int, Axes, Axes, Axes]]


def place(layout: Layout, strides: Sequence[int]) -> tuple[Any, ...]:
    """`layout` gives a start, then the (size, stride) axes of batch, rows and columns, outermost first."""
    start, *groups = layout(strides)
    return (start, *map(collapse, groups))


def collapse(axes: Any) -> tuple[tuple[int, int], ...]:
    """The fewest axes with the same offsets, innermost first. The outermost needs no size."""
    merged: list[tuple[int, int]] = []
    for size, stride in reversed(axes):
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size > 1:
            merged.append((size, stride))
    return (*merged[:-1], (0, merged[-1][1])) if any(stride for _, stride in merged) else ()


def by_dims(shape: Sequence[int], *groups: Sequence[int]) -> Any:
    """The Layout whose batch, rows and columns are these dimensions."""
    return lambda strides: (0, *([(shape[d], strides[d]) for d in dims] for dims in groups))


def jit(function: Any, decorator: Any = triton.jit) -> Any:
    """`triton.jit`, less the line number in its cache key: a kernel is compiled once, wherever it stands."""
    kernel = decorator(function)
    kernel.starting_line_number = 1
    return kernel


@functools.partial(jit, decorator=triton.constexpr_function)
def item(nested: Any, *path: int) -> Any:
    """Triton 3.6 cannot subscript a constant tuple that holds tuples."""
    for index in path:
        nested = nested[index]
    return nested


@jit
def offsets(index: tl.tensor, AXES: tl.constexpr) -> tl.tensor:
    total = 0
    for i in tl.static_range(len(AXES)):
        if i == len(AXES) - 1:
            total += index * item(AXES, i, 1)
        else:
            total += index % item(AXES, i, 0) * item(AXES, i, 1)
            index //= item(AXES, i, 0)
    return total


@jit
def locate(PLACE: tl.constexpr, batch: tl.tensor, rows: tl.tensor, columns: tl.tensor) -> tl.tensor:
    start = item(PLACE, 0) + offsets(batch, item(PLACE, 1))
    return start + offsets(rows, item(PLACE, 2)) + offsets(columns, item(PLACE, 3))


@jit
def pointers(
    base: tl.tensor, PLACE: tl.constexpr, batch: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tl.tensor:
    """A whole tile of them, even where the tensor is the same along rows or columns."""
    return base + tl.broadcast_to(locate(PLACE, batch, rows, columns), (rows + columns).shape)


def launch(
    kernel: Any, grid: Sequence[int], *args: Any, fuse: bool = True, early: bool = True, **options: int
) -> torch.Tensor:
    """From Hopper on, a kernel starts `early`, while the one before it ends, and waits in `await_inputs`.

    A kernel that sums products across threads must not `fuse` them into multiply-adds: the threads' sums
    would differ in the last bit, and whichever is stored last would win.
    """
    out: torch.Tensor = args[0]
    early = early and out.is_cuda and torch.cuda.get_device_capability(out.device)[0] >= 9
    with torch.cuda.device_of(out):
        kernel[tuple(grid)](*args, EARLY=early, launch_pdl=early, enable_fp_fusion=fuse, **options)
    return out


@jit
def await_inputs(EARLY: tl.constexpr) -> None:
    if EARLY:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()


@jit
def prefetch(at: tl.tensor, wanted: tl.tensor) -> None:
    """Asks for these addresses in L2. It reads no value, so it may come before `await_inputs`."""
    code: tl.constexpr = "{ .reg .pred p; setp.ne.u32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.u32 $0, 0; }"
    tl.inline_asm_elementwise(code, "=r,l,r", [at, wanted.to(tl.int32)], tl.int32, False, 1)
