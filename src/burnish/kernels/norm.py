"""Layer norm and RMS norm, with the residual that is added before or after it."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode, steps_twin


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
) -> torch.Tensor:
    x = steps_twin(x, before)
    if keep is not None:
        keep.copy_(x)
    y = steps_twin((F.rms_norm if rms else F.layer_norm)(x, x.shape[-dims:], eps=eps), after)
    if unrounded is not None:
        unrounded.copy_(y)
    return out.copy_(y)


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
    tile: Sequence[int] = (1, 4),
) -> torch.Tensor:
    """Over the last `dims` dimensions; gain and shift are steps of `after`. `keep` gets the norm's input.

    `unrounded` gets the result too, in float32. With `rms` the mean is not subtracted.
    `tile` is rows and warps.
    """
    outer = sorted(range(x.dim() - dims), key=x.stride, reverse=True)
    layout = by_dims(x.shape, [], outer, range(x.dim() - dims, x.dim()))
    M, N = math.prod(x.shape[:-dims]), math.prod(x.shape[-dims:])
    return launch(
        layer_norm_kernel,
        [triton.cdiv(M, tile[0])],
        *(out, place(layout, out.stride()), *encode(after, x.shape, layout)),
        *(x, place(layout, x.stride()), *encode(before, x.shape, layout)),
        *(keep, () if keep is None else place(layout, keep.stride())),
        *(unrounded, () if unrounded is None else place(layout, unrounded.stride())),
        *(eps, rms, M, N, tile[0], triton.next_power_of_2(N)),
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
    EPS: tl.constexpr,
    RMS: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    await_inputs(EARLY)
    y = apply_steps(tl.load(pointers(x, X, 0, m, n), inside, 0.0), before, BEFORE, 0, m, n, n < N, inside)
    if len(KEEP) > 0:
        tl.store(pointers(keep, KEEP, 0, m, n), y, inside)
    y = tl.where(inside, y, 0.0)
    if not RMS:
        y = tl.where(inside, y - tl.sum(y, 1, keep_dims=True) / N, 0.0)
    y *= tl.rsqrt(tl.sum(y * y, 1, keep_dims=True) / N + EPS)
    at = pointers(out, OUT, 0, m, n)
    y = apply_steps(y, after, AFTER, 0, m, n, n < N, inside)
    tl.store(at, y, inside)
    if len(UNROUNDED) > 0:
        tl.store(pointers(unrounded, UNROUNDED, 0, m, n), y, inside)
