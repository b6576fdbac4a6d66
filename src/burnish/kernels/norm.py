"""Layer norm and RMS norm, with the residual that is added before or after it."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from burnish.kernels.embedding import rows_of
from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode, prefetch_steps, steps_twin


def layer_norm_twin(
    x: torch.Tensor,
    out: torch.Tensor,
    dims: int,
    eps: float,
    before: Steps = (),
    after: Steps = (),
    keep: torch.Tensor | None = None,
    rms: bool = False,
    unrounded: torch.Tensor | None = None,
    ids: torch.Tensor | None = None,
    hops: torch.Tensor | None = None,
) -> torch.Tensor:
    x = steps_twin(x if ids is None else rows_of(x, ids).flatten(-2), before)
    if keep is not None:
        keep.copy_(x)
    y = steps_twin((F.rms_norm if rms else F.layer_norm)(x, x.shape[-dims:], eps=eps), after)
    if unrounded is not None:
        unrounded.copy_(y)
    if hops is not None:
        y, own = y.reshape(-1, y.shape[-1]), torch.arange(hops.numel(), device=y.device).view_as(hops)
        y = rows_of(y, ((own + hops) % len(y)).where(hops >= 0, -1))
    return out.copy_(y)


def as_hops(ids: torch.Tensor, rows: int) -> torch.Tensor:
    """How far ahead each id is of its own place. A trial's zeros and ones then still write every row once."""
    own = torch.arange(ids.numel(), dtype=ids.dtype, device=ids.device).view_as(ids)
    return ((ids - own) % rows).where(ids >= 0, -1).contiguous()


def layer_norm(
    x: torch.Tensor,
    out: torch.Tensor,
    dims: int,
    eps: float,
    before: Steps = (),
    after: Steps = (),
    keep: torch.Tensor | None = None,
    rms: bool = False,
    unrounded: torch.Tensor | None = None,
    ids: torch.Tensor | None = None,
    hops: torch.Tensor | None = None,
    tile: Sequence[int] = (1, 4),
) -> torch.Tensor:
    """Over the last `dims` dimensions; gain and shift are steps of `after`. `keep` gets the norm's input.

    `unrounded` gets the result too, in its own dtype. With `rms` the mean is not subtracted.
    With `ids`, `x` is a table, and each row of the input joins the entries that one row of `ids` names.
    With `hops`, row `i` of `out` is row `i + hops[i]` of the result, cyclically. `keep` and `unrounded` stay
    in order, and get only the rows that `out` does. Both are contiguous constants, in which -1 gives zeros.
    `tile` is rows of `x`, and warps.
    """
    shape = x.shape if ids is None else (*ids.shape[:-1], ids.shape[-1] * x.shape[-1])
    outer = list(range(len(shape) - dims))
    if ids is None and hops is None:
        outer.sort(key=x.stride, reverse=True)
    layout = by_dims(shape, [], outer, range(len(outer), len(shape)))
    source = layout if ids is None else by_dims(x.shape, [], [0], [1])
    result = layout if hops is None else by_dims(out.shape, [], range(hops.dim()), [-1])
    N = math.prod(shape[-dims:])
    M, parts = out.numel() // N, 0 if ids is None else ids.shape[-1]
    BM = max(1, tile[0] // triton.next_power_of_2(parts or 1))
    return launch(
        layer_norm_kernel,
        [triton.cdiv(M, BM)],
        *(out, place(result, out.stride()), *encode(after, shape, layout)),
        *(x, place(source, x.stride()), *encode(before, shape, layout)),
        *(keep, () if keep is None else place(layout, keep.stride())),
        *(unrounded, () if unrounded is None else place(layout, unrounded.stride())),
        *(ids, parts, hops, 0 if hops is None else math.prod(shape[:-1])),
        *(eps, rms, M, N, BM, triton.next_power_of_2(N)),
        fuse=False,
        num_warps=tile[1],
    )


@jit
def layer_norm_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    x: tl.tensor,
    X: tl.constexpr,
    before: tl.tuple,
    BEFORE: tl.constexpr,
    keep: tl.tensor,
    KEEP: tl.constexpr,
    unrounded: tl.tensor,
    UNROUNDED: tl.constexpr,
    ids: tl.tensor,
    PARTS: tl.constexpr,
    hops: tl.tensor,
    CYCLE: tl.constexpr,
    EPS: tl.constexpr,
    RMS: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    own = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.arange(0, BN)[None, :]
    m, is_row = own, own < M
    if CYCLE > 0:
        hop = tl.load(hops + own, is_row, -1)
        m, is_row = (own + hop) % CYCLE, hop >= 0
    inside = is_row[:, None] & (n < N)
    row, column, there = m[:, None], n, inside
    if PARTS > 0:
        for part in tl.static_range(PARTS):  # A whole tile of ids would pass through shared memory.
            entry = tl.load(ids + m * PARTS + part, is_row, -1)[:, None]
            row = tl.where(n // (N // PARTS) == part, entry, row) if part > 0 else entry
        column, there = n % (N // PARTS), inside & (row >= 0)
    own, m = own[:, None], m[:, None]
    if EARLY and tl.program_id(0) == 0:
        prefetch_steps(after, AFTER, 0, n, n < N)
    await_inputs(EARLY)
    y = tl.load(pointers(x, X, 0, row, column), there, 0.0)
    y = apply_steps(y, before, BEFORE, 0, m, n, n < N, inside)
    if len(KEEP) > 0:
        tl.store(pointers(keep, KEEP, 0, m, n), y, inside)
    y = tl.where(inside, y, 0.0)
    if not RMS:
        y = tl.where(inside, y - tl.sum(y, 1, keep_dims=True) / N, 0.0)
    y *= tl.rsqrt(tl.sum(y * y, 1, keep_dims=True) / N + EPS)
    at = pointers(out, OUT, 0, own, n)
    if BN <= 512:  # Read once for all rows, a short gain would force its layout on the whole tile.
        y = apply_steps(y, after, AFTER, 0, m, tl.broadcast_to(n, y.shape), inside, inside)
    else:
        y = apply_steps(y, after, AFTER, 0, m, n, n < N, inside)
    tl.store(at, tl.where(inside, y, 0.0) if CYCLE > 0 else y, (own < M) & (n < N))
    if len(UNROUNDED) > 0:
        tl.store(pointers(unrounded, UNROUNDED, 0, m, n), y, inside)
