"""Pooling over sliding windows, and the mean over whole dimensions."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from burnish.kernels.convolution import Geometry
from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.product import sum_splits
from burnish.kernels.sliding import slide
from burnish.kernels.steps import Steps, apply_steps, encode, steps_twin
from burnish.kernels.windows import Window


def pooling_twin(
    x: torch.Tensor, out: torch.Tensor, kind: str, window: Geometry, before: Steps = (), after: Steps = ()
) -> torch.Tensor:
    pool, x = getattr(F, f"{kind[:3]}_pool{x.dim() - 2}d"), steps_twin(x, before)
    if kind == "max":
        y = pool(x, *window)
        y = y if y.shape == out.shape else pool(x, *window, ceil_mode=True)
    else:
        y = pool(x, *window[:3], count_include_pad=kind == "avg")
    return out.copy_(steps_twin(y, after))


def pooling(
    x: torch.Tensor,
    out: torch.Tensor,
    kind: str,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    lines: int = 1,
    tile: Sequence[int] = (32, 64, 4),
) -> torch.Tensor:
    """`kind` is "max", "avg" or "avg_inside". `window` is size, stride, padding and dilation."""
    return slide(x, out, kind, Window(*window), before, after, tile, lines)


def mean_twin(
    x: torch.Tensor, out: torch.Tensor, dims: Sequence[int], before: Steps = (), after: Steps = ()
) -> torch.Tensor:
    return out.copy_(steps_twin(steps_twin(x, before).mean(list(dims), True).reshape(out.shape), after))


def mean(
    x: torch.Tensor,
    out: torch.Tensor,
    dims: Sequence[int],
    before: Steps = (),
    after: Steps = (),
    tile: Sequence[int] = (64, 32, 4, 1),
) -> torch.Tensor:
    """`out` keeps `dims` with size 1, or drops them. `tile` is rows, columns, warps and splits."""
    BM, BN, warps, splits = tile
    order = sorted(range(x.dim()), key=lambda d: (x.shape[d] > 1, -x.stride()[d]))
    kept, summed = ([d for d in order if (d in dims) == is_summed] for is_summed in (False, True))
    source = by_dims(x.shape, kept[:-1], summed, kept[-1:])
    same = [d - sum(gone < d for gone in dims) * (out.dim() < x.dim()) for d in kept]
    result = by_dims(out.shape, same[:-1], [], same[-1:])
    B, M, N = (math.prod(x.shape[d] for d in group) for group in (kept[:-1], summed, kept[-1:]))
    target = final = (out, place(result, out.stride()), *encode(after, out.shape, result))
    if splits > 1:
        parts = out.new_empty((splits, B, 1, N), dtype=torch.float32)
        target = parts, (0, ((0, N),), (), ((0, 1),)), (), ()
    launch(
        mean_kernel,
        [B * triton.cdiv(N, BN), splits],
        *(*target, x, place(source, x.stride()), *encode(before, x.shape, source), B, M, N, BM, BN, splits),
        num_warps=warps,
    )
    return sum_splits(parts, final) if splits > 1 else out


@jit
def mean_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    x: tl.tensor,
    X: tl.constexpr,
    before: tl.tuple,
    BEFORE: tl.constexpr,
    BATCHES: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SPLITS: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + BN - 1) // BN
    batch, split = tl.program_id(0) // across, tl.program_id(1)
    n = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    await_inputs(EARLY)
    for step in range((M + SPLITS * BM - 1) // (SPLITS * BM)):
        m = (step * SPLITS + split) * BM + tl.arange(0, BM)[:, None]
        inside = (m < M) & (n < N)
        y = tl.load(pointers(x, X, batch, m, n), inside, 0.0)
        total += tl.where(inside, apply_steps(y, before, BEFORE, batch, m, n, n < N, inside), 0.0)
    row = tl.zeros((1, 1), tl.int32)
    result = apply_steps(tl.sum(total, 0, keep_dims=True) / M, after, AFTER, batch, row, n, n < N, n < N)
    tl.store(pointers(out, OUT, split * BATCHES + batch, row, n), result, n < N)
