"""One pass that applies steps and changes dtype and layout."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode, steps_twin


def elementwise_twin(x: torch.Tensor, out: torch.Tensor, after: Steps = ()) -> torch.Tensor:
    return out.copy_(steps_twin(x, after))


def elementwise(
    x: torch.Tensor, out: torch.Tensor, after: Steps = (), tile: Sequence[int] = (2048, 4)
) -> torch.Tensor:
    """`tile` is the elements and warps of a program."""
    x = x.expand(out.shape)
    # Columns run along `out` in memory and rows along `x`, so a change of layout moves whole lines.
    dims = sorted((d for d in range(out.dim()) if out.shape[d] > 1), key=out.stride, reverse=True)
    tensors = [x, out, *(t.expand(out.shape) for _, *rest in after for t in rest if torch.is_tensor(t))]
    inner = dims[-1:]
    for d in reversed(dims[:-1]):
        if any(t.stride(d) != t.stride(inner[0]) * out.shape[inner[0]] for t in tensors):
            break
        inner.insert(0, d)
    outer = sorted((d for d in dims if d not in inner), key=x.stride, reverse=True)
    M, N = (math.prod(out.shape[d] for d in group) for group in (outer, inner))
    turns = bool(outer) and x.stride(outer[-1]) < x.stride(inner[-1])
    BN = fitting_width(N, 64 if turns else tile[0])
    BM = min(tile[0] // BN, triton.next_power_of_2(M))
    layout = by_dims(out.shape, [], outer, inner)
    return launch(
        elementwise_kernel,
        [triton.cdiv(M, BM) * triton.cdiv(N, BN)],
        *(out, place(layout, out.stride()), x, place(layout, x.stride()), *encode(after, out.shape, layout)),
        *(M, N, BM, BN),
        num_warps=tile[1],
    )


def fitting_width(size: int, most: int) -> int:
    """The widest power of two, up to `most`, whose tiles overhang `size` by a quarter or less."""
    width = min(most, triton.next_power_of_2(size))
    while width > 32 and -size % width > size // 3:
        width //= 2
    return int(width)


def stage(x: torch.Tensor, before: Steps, dtype: torch.dtype, form: torch.memory_format) -> torch.Tensor:
    """A prologue as a pass of its own."""
    return elementwise(x, torch.empty_like(x, dtype=dtype, memory_format=form), before)


@jit
def elementwise_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    x: tl.tensor,
    X: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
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
    y = tl.load(pointers(x, X, 0, m, n), inside, 0.0)
    tl.store(pointers(out, OUT, 0, m, n), apply_steps(y, after, AFTER, 0, m, n, n < N, inside), inside)
