"""Linear layers on a few rows, whose time is the wait for their weights."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode, steps_twin


def small_linear_twin(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    dim: int,
    before: Steps = (),
    after: Steps = (),
    first: torch.Tensor | None = None,
    between: Steps = (),
) -> torch.Tensor:
    x = steps_twin(x, before)
    if first is not None:
        x = steps_twin((x.movedim(dim, -1) @ first.T).movedim(-1, dim), between)
    return out.copy_(steps_twin((x.movedim(dim, -1) @ weight.T).movedim(-1, dim), after))


def small_linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    dim: int,
    before: Steps = (),
    after: Steps = (),
    first: torch.Tensor | None = None,
    between: Steps = (),
    tile: Sequence[int] = (4, 4),
) -> torch.Tensor:
    """Features lie along `dim`. `first` and `between` are a small layer ahead, which each program repeats.

    The weights are read before earlier kernels end, so no kernel of the call may write them.
    `tile` is output features and warps.
    """
    rows = [d for d in range(x.dim()) if d != dim]
    hidden = [weight.shape[1] if d == dim else size for d, size in enumerate(x.shape)]
    source, middle, result = (by_dims(shape, rows, [], [dim]) for shape in (x.shape, hidden, out.shape))
    (N, H), K = weight.shape, x.shape[dim]
    return launch(
        small_linear_kernel,
        [triton.cdiv(N, tile[0]), math.prod(x.shape[d] for d in rows)],
        *(out, place(result, out.stride()), *encode(after, out.shape, result)),
        *(x, place(source, x.stride()), *encode(before, x.shape, source)),
        *(weight, weight.stride(), first, () if first is None else first.stride()),
        *(*encode(between, hidden, middle), N, H, K, tile[0], *map(triton.next_power_of_2, (H, K))),
        fuse=False,
        num_warps=tile[1],
    )


@jit
def small_linear_kernel(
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
    first: tl.tensor,
    FIRST: tl.constexpr,
    between: tl.tuple,
    BETWEEN: tl.constexpr,
    N: tl.constexpr,
    H: tl.constexpr,
    K: tl.constexpr,
    BN: tl.constexpr,
    BH: tl.constexpr,
    BK: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    if EARLY:  # Every layer of a chain fetches its weights at once.
        tl.extra.cuda.gdc_launch_dependents()
    batch, row = tl.program_id(1), tl.zeros((1, 1), tl.int32)
    n, h, k = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BH), tl.arange(0, BK)[None, :]
    at = weight + n[:, None] * WEIGHT[0] + h[None, :] * WEIGHT[1]
    w = tl.load(at, (n[:, None] < N) & (h[None, :] < H), 0.0)
    if len(FIRST) > 0:
        v = tl.load(first + h[:, None] * FIRST[0] + k * FIRST[1], (h[:, None] < H) & (k < K), 0.0)
    await_inputs(EARLY)
    y = tl.load(pointers(x, X, batch, row, k), k < K, 0.0)
    y = tl.where(k < K, apply_steps(y, before, BEFORE, batch, row, k, k < K, k < K), 0.0)
    if len(FIRST) > 0:
        y, h = tl.sum(v.to(tl.float32) * y, 1)[None, :], h[None, :]
        y = tl.where(h < H, apply_steps(y, between, BETWEEN, batch, row, h, h < H, h < H), 0.0)
    y, n = tl.sum(w.to(tl.float32) * y, 1)[None, :], n[None, :]
    y = apply_steps(y, after, AFTER, batch, row, n, n < N, n < N)
    tl.store(pointers(out, OUT, batch, row, n), y, n < N)
