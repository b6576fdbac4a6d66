"""A large linear layer whose steps cuBLASLt cannot fuse, fed by Hopper's copy engine.

Each program works through many tiles, and fetches the next one's operands while it finishes the last.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from burnish.kernels.places import await_inputs, by_dims, jit, launch, place, pointers
from burnish.kernels.steps import Steps, apply_steps, encode


def large_linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    equation: str,
    before: Steps = (),
    after: Steps = (),
    tile: Sequence[int] = (64, 64, 32, 4, 3, 2),
) -> torch.Tensor:
    """`x` and `weight` are contiguous, and their rows start on 16 bytes.

    Their addresses go into descriptors, which a CUDA graph cannot be pointed away from.
    `tile` is rows, columns, depth, warps, stages and the most programs.
    """
    if before:
        raise ValueError("The copy engine applies no steps.")
    BM, BN, BK, warps, stages, programs = tile
    rows, layout = x.view(-1, x.shape[-1]), by_dims(out.shape, [], range(out.dim() - 1), [-1])
    (M, K), N = rows.shape, len(weight)
    programs = min(programs, triton.cdiv(M, BM) * triton.cdiv(N, BN))
    return launch(
        large_linear_kernel,
        [programs],
        *(out, place(layout, out.stride()), *encode(after, out.shape, layout)),
        *(TensorDescriptor.from_tensor(rows, [BM, BK]), TensorDescriptor.from_tensor(weight, [BN, BK])),
        *(M, N, K, BM, BN, BK, programs),
        num_warps=warps,
        num_stages=stages,
    )


@jit
def large_linear_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    after: tl.tuple,
    AFTER: tl.constexpr,
    x: tl.tensor,
    weight: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    PROGRAMS: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    tall: tl.constexpr = (M + BM - 1) // BM
    across: tl.constexpr = (N + BN - 1) // BN
    # The steps count tiles for themselves, or they would tie the next tile's loads to this one's end.
    finished = tl.program_id(0) - PROGRAMS
    await_inputs(EARLY)
    for index in tl.range(tl.program_id(0), tall * across, PROGRAMS, flatten=True):
        down, strip = tile_at(index, tall, across)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range((K + BK - 1) // BK):
            a, b = x.load([down * BM, step * BK]), weight.load([strip * BN, step * BK])
            total = tl.dot(a, b.T, total, input_precision="tf32x3")
        finished += PROGRAMS
        top, left = tile_at(finished, tall, across)
        m = top * BM + tl.arange(0, BM)[:, None]
        # A whole tile's way to memory would need the shared memory that the next operands are filling.
        first, second = halves(total)
        quarters = halves(first) + halves(second)
        for i in tl.static_range(4):
            n = left * BN + i * (BN // 4) + tl.arange(0, BN // 4)[None, :]
            inside = (m < M) & (n < N)
            y = apply_steps(quarters[i], after, AFTER, 0, m, n, n < N, inside)
            tl.store(pointers(out, OUT, 0, m, n), y, inside)


@jit
def halves(tile: tl.tensor) -> tl.tuple:
    return tl.split(tl.permute(tl.reshape(tile, (tile.shape[0], 2, tile.shape[1] // 2)), (0, 2, 1)))


@jit
def tile_at(index: tl.tensor, TALL: tl.constexpr, ACROSS: tl.constexpr) -> tl.tuple:
    """Programs that run together share the larger operand, so that it comes from memory only once."""
    if TALL < ACROSS:
        down, strip = index % TALL, index // TALL
    else:
        down, strip = index // ACROSS, index % ACROSS
    return down, strip
