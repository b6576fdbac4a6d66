"""Depthwise convolution, which has too little arithmetic for tensor cores."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.convolution import Geometry, convolution_twin
from burnish.kernels.places import await_inputs, by_dims, jit, launch, locate, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode
from burnish.kernels.windows import Window, taps_as_batch, within

depthwise_twin = convolution_twin


def depthwise(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    tile: Sequence[int] = (32, 32, 4),
) -> torch.Tensor:
    """`tile` is pixels, channels and warps. It is fastest with channels innermost, in `weight` too."""
    sliding, spatial = Window(weight.shape[2:], *window), range(2, x.dim())
    source, result = taps_as_batch(sliding, out.shape), by_dims(out.shape, [], [0, *spatial], [1])
    M, N, taps = out.numel() // len(weight), len(weight), math.prod(sliding.size)
    return launch(
        depthwise_kernel,
        [triton.cdiv(M, tile[0]) * triton.cdiv(N, tile[1])],
        *(out, place(result, out.stride()), *encode(after, out.shape, result)),
        *(x, place(source, x.stride()), *encode(before, x.shape, source)),
        *(weight, place(by_dims(weight.shape, spatial, [], [0]), weight.stride())),
        *(sliding.bounds(source, x.shape[2:], out.shape[2:]), M, N, taps),
        *(taps if taps <= 27 else min(sliding.size[-1], 9), tile[0], tile[1]),
        num_warps=tile[2],
    )


@jit
def depthwise_kernel(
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
    BOUNDS: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    TAPS: tl.constexpr,
    UNROLL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + BN - 1) // BN
    m = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    total = tl.zeros((BM, BN), tl.float32)
    await_inputs(EARLY)
    for tap in tl.range(TAPS, loop_unroll_factor=UNROLL):
        seen = within(inside, BOUNDS, tap, m, n)
        y = tl.load(pointers(x, X, tap, m, n), seen, 0.0).to(tl.float32)
        if len(BEFORE) > 0:
            y = tl.where(seen, apply_steps(y, before, BEFORE, tap, m, n, n < N, seen), 0.0)
        at = tl.broadcast_to(locate(WEIGHT, tap, m, n), n.shape)
        total += y * tl.load(weight + at, n < N, 0.0).to(tl.float32)
    tl.store(pointers(out, OUT, 0, m, n), apply_steps(total, after, AFTER, 0, m, n, n < N, inside), inside)
