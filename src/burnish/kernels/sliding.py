"""The kernel under depthwise convolution and pooling: a window slides over each channel by itself."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, jit, launch, locate, place, pointers, prefetch
from burnish.kernels.steps import Steps, apply_steps, encode, larger, prefetch_steps
from burnish.kernels.windows import Window, lines_as_batch, taps_as_batch, within


def slide(
    x: torch.Tensor,
    out: torch.Tensor,
    kind: str,
    window: Window,
    before: Steps,
    after: Steps,
    tile: Sequence[int],
    lines: int = 1,
    weight: torch.Tensor | None = None,
    tap_step: int = 0,
) -> torch.Tensor:
    """`kind` is "sum", "max", "avg", or "avg_inside", which does not count padding.

    `tile` is pixels, channels and warps. A program computes its pixels in several `lines`, whose windows
    overlap, and reads what they share once. Each tap of `x` lies `tap_step` further on than the one before.
    """
    if out.shape[2] % lines or (lines > 1 and (window.dilation[0] > 1 or kind == "avg_inside" or tap_step)):
        raise ValueError(f"This window cannot cover {lines} lines at a time.")
    tall, shape = window.over(lines), [*out.shape[:2], out.shape[2] // lines, *out.shape[3:]]
    source, result = taps_as_batch(tall, shape), lines_as_batch(shape, lines)
    filters = weight is not None and place(by_dims(weight.shape, range(2, x.dim()), [], [0]), weight.stride())
    M, N, height = math.prod(shape) // shape[1], shape[1], window.size[0] if lines > 1 else 1
    width = math.prod(window.size) // height
    return launch(
        sliding_kernel,
        [triton.cdiv(M, tile[0]) * triton.cdiv(N, tile[1])],
        *(out, place(result, out.stride()), *encode(after, out.shape, result)),
        *(x, place(source, x.stride()), *encode(before, x.shape, source), weight, filters or (), tap_step),
        *(tall.bounds(source, x.shape[2:], shape[2:]), kind, M, N, height, width, window.stride[0], lines),
        *(width if height * width <= 27 else min(window.size[-1], 9) if lines == 1 else 1, *tile[:2]),
        # An early kernel keeps the L1 that the one before it left, and a product leaves too little.
        early=x.nbytes < 2**25,
        num_warps=tile[2],
    )


@jit
def sliding_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    x: tl.tensor,
    X: tl.constexpr,
    before: tl.tuple,
    BEFORE: tl.constexpr,
    weight: tl.tensor,
    WEIGHT: tl.constexpr,
    TAP_STEP: tl.constexpr,
    BOUNDS: tl.constexpr,
    KIND: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    LINES: tl.constexpr,
    UNROLL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + BN - 1) // BN
    m = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    nothing: tl.constexpr = float("-inf") if KIND == "max" else 0.0
    totals: tl.tuple = ()
    for _ in tl.static_range(LINES):
        totals += (tl.full((BM, BN), nothing, tl.float32),)
    count = tl.zeros((BM, BN), tl.float32)
    if EARLY and len(WEIGHT) > 0 and tl.program_id(0) < across:
        prefetch_steps(after, AFTER, 0, n, n < N)
        for ahead in range(HEIGHT * WIDTH):
            prefetch(pointers(weight, WEIGHT, ahead, n * 0, n), n < N)
    await_inputs(EARLY)
    for column in tl.range(WIDTH, loop_unroll_factor=UNROLL):
        factors: tl.tuple = ()
        for i in tl.static_range(HEIGHT if len(WEIGHT) > 0 else 0):
            at = tl.broadcast_to(locate(WEIGHT, i * WIDTH + column, m, n), n.shape)
            factors += (tl.load(weight + at, n < N, 0.0).to(tl.float32),)
        for j in tl.static_range(HEIGHT + (LINES - 1) * STRIDE):
            tap = j * WIDTH + column
            seen = within(inside, BOUNDS, tap, m, n)
            y = tl.load(pointers(x + tap * TAP_STEP, X, tap, m, n), seen, nothing).to(tl.float32)
            if len(BEFORE) > 0:
                y = tl.where(seen, apply_steps(y, before, BEFORE, tap, m, n, n < N, seen), nothing)
            count += seen.to(tl.float32)
            grown: tl.tuple = ()
            for line in tl.static_range(LINES):
                if j < line * STRIDE or j >= line * STRIDE + HEIGHT:
                    grown += (totals[line],)
                elif len(WEIGHT) > 0:
                    grown += (totals[line] + y * factors[j - line * STRIDE],)
                else:
                    grown += (larger(totals[line], y) if KIND == "max" else totals[line] + y,)
            totals = grown
    results: tl.tuple = ()  # A store among them would make each line read the steps' operands again.
    for line in tl.static_range(LINES):
        total = totals[line]
        if KIND != "max" and KIND != "sum":
            total = total * (1 / (HEIGHT * WIDTH)) if KIND == "avg" else total / tl.maximum(count, 1.0)
        results += (apply_steps(total, after, AFTER, line, m, n, n < N, inside),)
    for line in tl.static_range(LINES):
        tl.store(pointers(out, OUT, line, m, n), results[line], inside)
