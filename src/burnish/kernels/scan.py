"""The linear recurrence `h = a[t] * h + b[t]` of a state-space model, with every `h` kept."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers


def scan_twin(a: torch.Tensor, b: torch.Tensor, start: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    h = start
    for t in range(len(out)):
        out[t] = h = a[t] * h + b[t]
    return out


def scan(
    a: torch.Tensor,
    b: torch.Tensor,
    start: torch.Tensor,
    out: torch.Tensor,
    tile: Sequence[int] = (16, 128, 4),
) -> torch.Tensor:
    """Time is the first dimension. `tile` is the steps and features that a program holds, and its warps."""
    shape = out.shape
    layout = by_dims(shape, [], [0], sorted(range(1, out.dim()), key=b.expand(shape).stride, reverse=True))
    T, N = shape[0], math.prod(shape[1:])
    places = (item for x in (out, a, b, start) for item in (x, place(layout, x.expand(shape).stride())))
    return launch(scan_kernel, [triton.cdiv(N, tile[1])], *places, T, N, *tile[:2], num_warps=tile[2])


@jit
def one_after_the_other(a: tl.tensor, b: tl.tensor, later_a: tl.tensor, later_b: tl.tensor) -> tl.tuple:
    return a * later_a, b * later_a + later_b


@jit
def scan_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    a: tl.tensor,
    A: tl.constexpr,
    b: tl.tensor,
    B: tl.constexpr,
    start: tl.tensor,
    START: tl.constexpr,
    T: tl.constexpr,
    N: tl.constexpr,
    BT: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    step, n = tl.arange(0, BT)[:, None], tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    await_inputs(EARLY)
    h = tl.load(pointers(start, START, 0, 0, n), n < N, 0.0).to(tl.float32)
    for first in range(0, T, BT):
        t = first + step
        inside = (t < T) & (n < N)
        gain = tl.load(pointers(a, A, 0, t, n), inside, 0.0).to(tl.float32)
        added = tl.load(pointers(b, B, 0, t, n), inside, 0.0).to(tl.float32)
        gain, added = tl.associative_scan((gain, added), 0, one_after_the_other)
        states = gain * h + added
        tl.store(pointers(out, OUT, 0, t, n), states, inside)
        h = tl.sum(tl.where(step == BT - 1, states, 0.0), 0)[None, :]
