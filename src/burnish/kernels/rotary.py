"""Rotary position embedding, which turns each feature with the one half a row away."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, item, jit, launch, place, pointers


def rotary_twin(x: torch.Tensor, out: torch.Tensor, angles: Sequence[torch.Tensor]) -> torch.Tensor:
    (cos, sin), (first, second) = angles, x.chunk(2, -1)
    return out.copy_(x * cos + torch.cat([-second, first], -1) * sin)


def rotary(
    x: torch.Tensor, out: torch.Tensor, angles: Sequence[torch.Tensor], tile: Sequence[int] = (1024, 4)
) -> torch.Tensor:
    """`angles` is a cosine and a sine that broadcast to `x`. `tile` is a program's elements and warps."""
    layout = by_dims(x.shape, [], sorted(range(x.dim() - 1), key=x.stride, reverse=True), [-1])
    M, N = math.prod(x.shape[:-1]), x.shape[-1]
    BN = triton.next_power_of_2(N)
    BM = max(1, tile[0] // BN)
    return launch(
        rotary_kernel,
        [triton.cdiv(M, BM)],
        *(out, place(layout, out.stride()), x, place(layout, x.stride())),
        *(*place_angles(angles, x.shape, layout), M, N, BM, BN),
        num_warps=tile[1],
    )


def place_angles(angles: Sequence[torch.Tensor], shape: Sequence[int], layout: Any) -> tuple[Any, Any]:
    return tuple(angles), tuple(place(layout, t.expand(shape).stride()) for t in angles)


@jit
def load_rotated(
    x: tl.tensor,
    X: tl.constexpr,
    angles: tl.tuple,
    ANGLES: tl.constexpr,
    batch: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    inside: tl.tensor,
    N: tl.constexpr,
) -> tl.tensor:
    own = tl.load(pointers(x, X, batch, m, n), inside, 0.0).to(tl.float32)
    other = tl.load(pointers(x, X, batch, m, (n + N // 2) % N), inside, 0.0).to(tl.float32)
    cos = tl.load(pointers(angles[0], item(ANGLES, 0), batch, m, n), inside, 0.0).to(tl.float32)
    sin = tl.load(pointers(angles[1], item(ANGLES, 1), batch, m, n), inside, 0.0).to(tl.float32)
    return own * cos + tl.where(n < N // 2, -other, other) * sin


@jit
def rotary_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    x: tl.tensor,
    X: tl.constexpr,
    angles: tl.tuple,
    ANGLES: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    await_inputs(EARLY)
    tl.store(pointers(out, OUT, 0, m, n), load_rotated(x, X, angles, ANGLES, 0, m, n, inside, N), inside)
