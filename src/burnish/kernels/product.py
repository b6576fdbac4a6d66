"""The tensor-core kernel under both `convolution` and `matmul`, and the sum that ends a split reduction."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, item, jit, launch, offsets, pointers, prefetch
from burnish.kernels.steps import apply_steps, larger, prefetch_steps
from burnish.kernels.windows import within


def product(
    out: Sequence[Any],
    a: Sequence[Any],
    b: Sequence[Any],
    sizes: Sequence[int],
    tile: Sequence[int],
    tf32: bool,
    bounds: Any = ((), ()),
    pool: tuple[str, int] = ("max", 1),
) -> torch.Tensor:
    """`out` and `a` are a tensor, its place and its encoded steps; `b` is a tensor and its place.

    `bounds` has those of `a` and of `b`, outside which each reads as zero.
    `tile` is rows, columns, depth, warps, stages, splits of the depth, and whether `a` is read by column.
    Where its depth is all of it, a further number lets a program sweep so many tiles with one reading of `a`.
    """
    B, M, N, K = sizes
    BM, BN, BK, warps, stages, splits, by_column, sweep = (*tile, 1)[:8]
    if sweep > 1 and K > BK:
        raise ValueError("A sweep needs the whole depth in one tile.")
    if splits > 1 and pool[1] > 1:
        raise ValueError("Pooling needs whole sums, so the depth cannot be split.")
    weight, (start, batches, depth, columns) = b
    pitch = 1
    if columns and not any(stride % K for _, stride in columns):
        pitch, columns = K, tuple((size, stride // K) for size, stride in columns)
    # Layers that differ only in depth share one compiled kernel.
    free = [size if size % 16 == 0 and size > 2 * BK else tl.constexpr(size) for size in (K, pitch)]
    # Programs that run together share the larger operand, so that it comes from memory only once.
    downward = N > M and N * K * weight.itemsize > 2**24
    ahead = B * N * K * weight.itemsize <= 2**24  # More could leave L2 before it is read.
    target = out
    if splits > 1:
        parts = out[0].new_empty((splits, B, M, N), dtype=torch.float32)
        target = parts, (0, ((0, M * N),), ((0, N),), ((0, 1),)), (), ()
    launch(
        product_kernel,
        [B * triton.cdiv(M, BM) * triton.cdiv(N, sweep * BN), splits],
        *(*target, *a, weight, (start, batches, depth, columns), bounds, pool),
        *(B, M, N, *free, BM, BN, BK, splits, sweep),
        *(by_column, downward, ahead, "tf32" if tf32 else "tf32x3"),
        num_warps=warps,
        num_stages=stages,
    )
    return sum_splits(parts, out) if splits > 1 else out[0]


def round_to_tf32(weight: torch.Tensor) -> torch.Tensor:
    """Tensor cores cut a float32's last bits off, which would shrink every layer's result a little."""
    return ((weight.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32).where(weight == weight, weight)


@jit
def product_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    a: tl.tensor,
    A: tl.constexpr,
    before: tl.tuple,
    BEFORE: tl.constexpr,
    b: tl.tensor,
    B: tl.constexpr,
    BOUNDS: tl.constexpr,
    POOL: tl.constexpr,
    BATCHES: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.tensor,
    pitch: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
    SWEEP: tl.constexpr,
    BY_COLUMN: tl.constexpr,
    DOWNWARD: tl.constexpr,
    AHEAD: tl.constexpr,
    FLOAT32_AS: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + SWEEP * BN - 1) // (SWEEP * BN)
    tall: tl.constexpr = (M + BM - 1) // BM
    if DOWNWARD:
        down, strip = tl.program_id(0) % tall, tl.program_id(0) // tall
    else:
        down, strip = tl.program_id(0) // (across * BATCHES), tl.program_id(0)
    batch = strip // across % BATCHES
    m = down * BM + tl.arange(0, BM)
    split = tl.program_id(1) if SPLITS > 1 else 0
    if EARLY and AHEAD:  # The programs of a strip share out its weights.
        first = strip % across * SWEEP * BN + tl.arange(0, BN)
        if down == 0:
            prefetch_steps(after, AFTER, batch, first, first < N)
        for line in range((down * SPLITS + split) * 64, K, tall * SPLITS * 64):
            lines = pointers(b, B, batch, line, first * 0) + offsets(first, item(B, 3)) * pitch
            prefetch(lines, within(first < N, item(BOUNDS, 1), batch, line + first * 0, first))
    await_inputs(EARLY)
    if SWEEP > 1:
        whole = load_rows(a, A, before, BEFORE, item(BOUNDS, 0), batch, m, tl.arange(0, BK), M, K, BY_COLUMN)
    for further in range(SWEEP):
        n = (strip % across * SWEEP + further) * BN + tl.arange(0, BN)[None, :]
        total = tl.zeros((BM, BN), tl.float32)
        for step in range((K + SPLITS * BK - 1) // (SPLITS * BK)):
            k = (step * SPLITS + split) * BK + tl.arange(0, BK)
            if SWEEP > 1:
                x = whole
            else:
                x = load_rows(a, A, before, BEFORE, item(BOUNDS, 0), batch, m, k, M, K, BY_COLUMN)
            at = pointers(b, B, batch, k[:, None], tl.zeros_like(n)) + offsets(n, item(B, 3)) * pitch
            y = tl.load(at, within((k[:, None] < K) & (n < N), item(BOUNDS, 1), batch, k[:, None], n), 0.0)
            x = x.to(y.dtype)
            if BY_COLUMN:
                x = tl.trans(x)
            if y.dtype != tl.float32:
                total = tl.dot(x, y, total)
            else:
                if FLOAT32_AS == "tf32":  # Rounded, as `round_to_tf32` has rounded the weights.
                    rounded = (x.to(tl.int32, bitcast=True) + 0x1000).to(tl.float32, bitcast=True)
                    x = tl.where(x == x, rounded, x)
                total = tl.dot(x, y, total, input_precision=FLOAT32_AS)
        rows = m[:, None]
        inside = (rows < M) & (n < N)
        total = apply_steps(total, after, AFTER, batch, rows, n, n < N, inside)
        if POOL[1] > 1:  # The rows of one window lie side by side.
            windows = tl.reshape(total, (BM // POOL[1], POOL[1], BN))
            total = tl.reduce(windows, 1, larger) if POOL[0] == "max" else tl.sum(windows, 1) / POOL[1]
            rows = down * (BM // POOL[1]) + tl.arange(0, BM // POOL[1])[:, None]
            inside = (rows < M // POOL[1]) & (n < N)
        tl.store(pointers(out, OUT, split * BATCHES + batch, rows, n), total, inside)


@jit
def load_rows(
    a: tl.tensor,
    A: tl.constexpr,
    before: tl.tuple,
    BEFORE: tl.constexpr,
    BOUNDS: tl.constexpr,
    batch: tl.tensor,
    m: tl.tensor,
    k: tl.tensor,
    M: tl.constexpr,
    K: tl.tensor,
    BY_COLUMN: tl.constexpr,
) -> tl.tensor:
    if BY_COLUMN:
        rows, depth = m[None, :], k[:, None]
    else:
        rows, depth = m[:, None], k[None, :]
    inside = within((rows < M) & (depth < K), BOUNDS, batch, rows, depth)
    x = tl.load(pointers(a, A, batch, rows, depth), inside, 0.0)
    if len(BEFORE) > 0:
        x = tl.where(inside, apply_steps(x, before, BEFORE, batch, rows, depth, depth < K, inside), 0.0)
    return x


def sum_splits(parts: torch.Tensor, out: Sequence[Any]) -> torch.Tensor:
    """Adds up `parts`, [splits, batch, rows, columns], in a fixed order, then applies the steps of `out`."""
    splits, B, M, N = parts.shape
    BN = min(128, triton.next_power_of_2(N))
    BM = min(512 // BN, triton.next_power_of_2(M))
    grid = [B * triton.cdiv(M, BM) * triton.cdiv(N, BN)]
    return launch(sum_splits_kernel, grid, *out, parts, splits, B, M, N, BM, BN)


@jit
def sum_splits_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    parts: tl.tensor,
    SPLITS: tl.constexpr,
    BATCHES: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + BN - 1) // BN
    batch = tl.program_id(0) // across % BATCHES
    m = tl.program_id(0) // (across * BATCHES) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    total = tl.zeros((BM, BN), tl.float32)
    await_inputs(EARLY)
    for split in tl.static_range(SPLITS):
        total += tl.load(parts + ((split * BATCHES + batch) * M + m) * N + n, inside, 0.0)
    total = apply_steps(total, after, AFTER, batch, m, n, n < N, inside)
    tl.store(pointers(out, OUT, batch, m, n), total, inside)
