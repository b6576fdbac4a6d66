"""Rows of a table, chosen by integers."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.elementwise import fitting_width
from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode, steps_twin


def embedding_twin(
    ids: torch.Tensor, table: torch.Tensor, out: torch.Tensor, after: Steps = (), padded: bool = False
) -> torch.Tensor:
    return out.copy_(steps_twin(rows_of(table, ids, 0 if padded else math.nan), after))


def rows_of(table: torch.Tensor, ids: torch.Tensor, outside: float = 0) -> torch.Tensor:
    known = (ids >= 0) & (ids < len(table))
    return table[ids * known].where(known[..., None], outside)


def embedding(
    ids: torch.Tensor,
    table: torch.Tensor,
    out: torch.Tensor,
    after: Steps = (),
    padded: bool = False,
    tile: Sequence[int] = (1024, 4),
) -> torch.Tensor:
    """An id outside the table gives NaN, or zeros if `padded`. `tile` is a program's elements and warps."""
    layout = by_dims(out.shape, [], range(ids.dim()), [-1])
    M, N = ids.numel(), table.shape[1]
    BN = fitting_width(N, tile[0])
    BM = min(tile[0] // BN, triton.next_power_of_2(M))
    return launch(
        embedding_kernel,
        [triton.cdiv(M, BM) * triton.cdiv(N, BN)],
        *(out, place(layout, out.stride()), *encode(after, out.shape, layout)),
        *(ids, place(layout, (*ids.stride(), 0)), table, *table.stride(), len(table), padded, M, N, BM, BN),
        num_warps=tile[1],
    )


@jit
def embedding_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    ids: tl.tensor,
    IDS: tl.constexpr,
    table: tl.tensor,
    PITCH: tl.constexpr,
    STRIDE: tl.constexpr,
    ENTRIES: tl.constexpr,
    PADDED: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    across: tl.constexpr = (N + BN - 1) // BN
    m = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    await_inputs(EARLY)
    row = tl.load(pointers(ids, IDS, 0, m, tl.zeros((1, 1), tl.int32)), m < M, 0)
    known = (row >= 0) & (row < ENTRIES)
    y = tl.load(table + row * PITCH + n * STRIDE, inside & known, 0.0).to(tl.float32)
    if not PADDED:
        y = tl.where(known, y, float("nan"))
    y = apply_steps(y, after, AFTER, 0, m, n, n < N, inside)
    tl.store(pointers(out, OUT, 0, m, n), y, inside)
