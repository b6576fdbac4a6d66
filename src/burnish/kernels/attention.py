"""Flash-style attention, which never stores the scores, for a softmax or any elementwise activation."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from burnish.kernels.places import await_inputs, item, jit, launch, place, pointers
from burnish.kernels.rotary import load_rotated, place_angles, rotary_twin
from burnish.kernels.steps import apply_step, steps_twin


def flash_attention_twin(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    bias: torch.Tensor | None,
    causal: bool,
    scale: float,
    activation: str,
    visible: torch.Tensor | None = None,
    angles: Sequence[torch.Tensor] = (),
    keep_k: torch.Tensor | None = None,
    keep_v: torch.Tensor | None = None,
    cosine: Sequence[float] = (),
    gain: torch.Tensor | None = None,
) -> torch.Tensor:
    for keep, t in ((keep_k, k), (keep_v, v)):
        if keep is not None:
            keep.copy_(t)
    q = rotary_twin(q, torch.empty_like(q), angles) if angles else q
    if cosine:
        q, k = (F.normalize(t, dim=-1, eps=eps) for t, eps in zip((q, k), cosine, strict=True))
    q = q if gain is None else q * gain
    if q.shape[:-2] != k.shape[:-2]:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    keys, rows = torch.arange(k.shape[-2], device=q.device), torch.arange(q.shape[-2], device=q.device)
    bias = None if causal or bias is None else repeated(bias, q, k).reshape(*q.shape[:-1], -1)
    # All the scores at once can take more memory than the GPU has.
    for some in rows.split(max(1, 2**26 // math.prod(k.shape[:-1]))):
        scores = q[..., some, :] @ k.mT * scale + (0 if bias is None else bias[..., some, : len(keys)])
        hidden = (keys > some[:, None]) & causal
        if visible is not None:
            hidden = hidden | (visible.expand(*q.shape[:-1], len(keys))[..., some, :] == 0)
        if activation == "softmax":
            scores = scores.masked_fill(hidden, -math.inf)
            weights = scores.softmax(-1).masked_fill(scores.isneginf(), 0)
        else:
            weights = steps_twin(scores, [[activation]]).masked_fill(hidden, 0)
        out[..., some, :] = (weights @ v).to(out.dtype)
    return out


def repeated(bias: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    """A row for each query. A new first dimension counts the repeats of a bias with a shorter batch."""
    period = len(bias) if bias.dim() == q.dim() > 2 else 1
    first = (len(q) // period, period) if period > 1 else q.shape[:1]
    return bias.expand(*first, *q.shape[1:-1], max(k.shape[-2], *bias.shape[-1:], 1))


def flash_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    bias: torch.Tensor | None,
    causal: bool,
    scale: float,
    activation: str,
    visible: torch.Tensor | None = None,
    angles: Sequence[torch.Tensor] = (),
    keep_k: torch.Tensor | None = None,
    keep_v: torch.Tensor | None = None,
    cosine: Sequence[float] = (),
    gain: torch.Tensor | None = None,
    tile: Sequence[int] = (64, 32, 4, 2),
) -> torch.Tensor:
    """A causal mask takes the place of `bias`. Keys are also hidden where `visible` is zero.

    With fewer heads in `k` and `v`, each serves a run of those in `q`. `angles` rotates the queries.
    `keep_k` and `keep_v` get copies, and need as many queries as keys, or more.
    With `cosine`, queries and keys are divided by their lengths, or by its two numbers if those are larger.
    `gain` multiplies each query. `bias` may repeat along the batch, and have spare columns that align it.
    `tile` is queries, keys, warps and stages.
    """
    *batch, M, D = q.shape
    N, E = v.shape[-2:]
    bias = None if causal or bias is None else repeated(bias, q, k)
    gain = None if gain is None else gain.expand(*batch, M, 1)
    visible = None if visible is None else visible.expand(*batch, M, N)
    group = math.prod(batch) // math.prod(k.shape[:-2])

    def layout(t: torch.Tensor) -> Any:
        repeats = [(math.prod(batch) // math.prod(t.shape[:-2]), 0)]
        return lambda strides: (
            *(0, [*zip(t.shape[:-2], strides, strict=False), *repeats]),
            *([(t.shape[d], strides[d])] for d in (-2, -1)),
        )

    tensors: list[Any] = []
    for t in (out, q, k, v, bias, visible, keep_k, keep_v, gain):
        tensors += [t, () if t is None else place(layout(t), t.stride())]
    return launch(
        flash_attention_kernel,
        [math.prod(batch) * triton.cdiv(M, tile[0])],
        *(*tensors, *place_angles(angles, q.shape, layout(q)), group),
        tuple(1 / eps if eps else math.inf for eps in cosine),
        N if bias is None else bias.shape[-1],
        *(bool(causal), scale, activation, M, N, D, E, tile[0], tile[1]),
        *(max(16, triton.next_power_of_2(size)) for size in (D, E)),
        fuse=not cosine or q.itemsize == 2,  # Squares of 16 bits are exact either way.
        num_warps=tile[2],
        num_stages=tile[3],
    )


@jit
def flash_attention_kernel(
    out: tl.tensor,
    OUT: tl.constexpr,
    q: tl.tensor,
    Q: tl.constexpr,
    k: tl.tensor,
    K: tl.constexpr,
    v: tl.tensor,
    V: tl.constexpr,
    bias: tl.tensor,
    BIAS: tl.constexpr,
    visible: tl.tensor,
    VISIBLE: tl.constexpr,
    keep_k: tl.tensor,
    KEEP_K: tl.constexpr,
    keep_v: tl.tensor,
    KEEP_V: tl.constexpr,
    gain: tl.tensor,
    GAIN: tl.constexpr,
    angles: tl.tuple,
    ANGLES: tl.constexpr,
    GROUP: tl.constexpr,
    COSINE: tl.constexpr,
    BIAS_WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    SCALE: tl.constexpr,
    ACTIVATION: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
    E: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BD: tl.constexpr,
    BE: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    blocks: tl.constexpr = (M + BM - 1) // BM
    batch = tl.program_id(0) // blocks
    top = (blocks - 1 - tl.program_id(0) % blocks) * BM  # Under a causal mask the last rows take longest.
    m, d, e = top + tl.arange(0, BM)[:, None], tl.arange(0, BD)[None, :], tl.arange(0, BE)[None, :]
    await_inputs(EARLY)
    if len(ANGLES) > 0:
        queries = load_rotated(q, Q, angles, ANGLES, batch, m, d, (m < M) & (d < D), D).to(q.dtype.element_ty)
    else:
        queries = tl.load(pointers(q, Q, batch, m, d), (m < M) & (d < D), 0.0)
    stretch = inverse_length(queries, COSINE[0])[:, None] if len(COSINE) > 0 else 1.0
    if len(GAIN) > 0:
        own = top + tl.arange(0, BM)
        stretch *= tl.load(pointers(gain, GAIN, batch, own, own * 0), own < M, 0.0).to(tl.float32)[:, None]
    copied = m < tl.where(batch % GROUP == 0, N, 0)  # By the first head of each group.
    if len(KEEP_K) > 0:
        own_keys = tl.load(pointers(k, K, batch, m, d), copied & (d < D))
    if len(KEEP_V) > 0:
        own_values = tl.load(pointers(v, V, batch, m, e), copied & (e < E))
        tl.store(pointers(keep_v, KEEP_V, batch, m, e), own_values, copied & (e < E))
    if len(KEEP_K) > 0:
        tl.store(pointers(keep_k, KEEP_K, batch, m, d), own_keys, copied & (d < D))
    total, mass = tl.zeros((BM, BE), tl.float32), tl.zeros((BM,), tl.float32)
    peak = tl.full((BM,), -3.4028234663852886e38, tl.float32)
    clear = (tl.minimum(top, N) if CAUSAL else N) // BN * BN  # Keys before this need no mask.
    end = tl.minimum(top + BM, N) if CAUSAL else N
    for masked in tl.static_range(2 if CAUSAL or N % BN else 1):
        for start in range(clear if masked else 0, end if masked else clear, BN):
            n = start + tl.arange(0, BN)
            there = n[:, None] < N if masked else True
            keys = tl.load(pointers(k, K, batch, n[:, None], d), there & (d < D), 0.0)
            values = tl.load(pointers(v, V, batch, n[:, None], e), there & (e < E), 0.0)
            scores = tl.dot(queries, tl.trans(keys), input_precision="tf32x3")
            if len(COSINE) > 0:
                scores *= inverse_length(keys, COSINE[1])[None, :]
            if len(COSINE) + len(GAIN) > 0:
                scores *= stretch
            factor: tl.constexpr = 1.0 if len(BIAS) > 0 else SCALE
            if len(BIAS) > 0:
                at = pointers(bias, BIAS, batch, m, n[None, :])
                added = tl.load(at, (m < M) & (n[None, :] < BIAS_WIDTH), 0.0)
                scores = scores * SCALE + added.to(tl.float32)
            seen = (n[None, :] < N) & (n[None, :] <= m) if CAUSAL else n[None, :] < N
            if len(VISIBLE) > 0:
                if len(item(VISIBLE, 2)) == 0:  # The same for every query, as padding is.
                    shown = tl.load(pointers(visible, VISIBLE, batch, tl.zeros_like(n), n), n < N, 0)[None, :]
                else:
                    where = pointers(visible, VISIBLE, batch, m, n[None, :])
                    shown = tl.load(where, (m < M) & (n[None, :] < N), 0)
                seen = seen & (shown != 0) if masked else shown != 0
            if ACTIVATION == "softmax":
                if masked or len(VISIBLE) > 0:
                    scores = tl.where(seen, scores, float("-inf"))
                rate: tl.constexpr = factor * 1.4426950408889634
                new_peak = tl.maximum(peak, tl.max(scores, 1))
                if len(BIAS) + len(VISIBLE) > 0:  # A hidden row's peak is too large to be scaled first.
                    weights = tl.exp2((scores - new_peak[:, None]) * rate)
                else:
                    weights = tl.exp2(scores * rate - new_peak[:, None] * rate)
                fade, peak = tl.exp2((peak - new_peak) * rate), new_peak
                total, mass = total * fade[:, None], mass * fade + tl.sum(weights, 1)
            else:
                weights = apply_step(scores * factor, ACTIVATION, 0.0)
                if masked or len(VISIBLE) > 0:
                    weights = tl.where(seen, weights, 0.0)
            total = tl.dot(weights.to(values.dtype), values, total, input_precision="tf32x3")
    if ACTIVATION == "softmax":
        total /= tl.where(mass == 0, 1.0, mass)[:, None]  # As in fused attention, a hidden row gives zeros.
    tl.store(pointers(out, OUT, batch, m, e), total, (m < M) & (e < E))


@jit
def inverse_length(rows: tl.tensor, MOST: tl.constexpr) -> tl.tensor:
    wide = rows.to(tl.float32)
    return tl.minimum(tl.rsqrt(tl.sum(wide * wide, 1)), MOST)
