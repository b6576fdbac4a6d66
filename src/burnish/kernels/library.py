"""The same Regions through cuDNN, cuBLASLt and fused attention. What they cannot fuse is one more pass.

Each takes its family's arguments. With `staged` the input first passes through a kernel of ours, and with
`direct` the result is the library's own tensor, and `out` goes unused.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from burnish.kernels.convolution import Geometry, stage_image
from burnish.kernels.elementwise import elementwise, stage
from burnish.kernels.matmul import matmul
from burnish.kernels.pooling import pooling
from burnish.kernels.rotary import rotary
from burnish.kernels.steps import Steps


def cudnn_convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    pool: Any = None,
    tf32: bool = False,
    staged: bool = False,
    direct: bool = False,
) -> torch.Tensor:
    """`direct` needs `after` to be nothing, or a bias, maybe a residual, and ReLU."""
    x = stage_image(x, before, weight.dtype) if staged else x
    geometry: Any = (*window, x.shape[1] // weight.shape[1])
    if direct and after:
        bias, *residual = (step[1] for step in after[:-1])
        if residual:
            return torch.cudnn_convolution_add_relu(x, weight, residual[0], 1.0, bias.flatten(), *geometry)
        return torch.cudnn_convolution_relu(x, weight, bias.flatten(), *geometry)
    if x.dim() == 3:  # PyTorch keeps channels last only from two dimensions on.
        stride, padding, dilation = ([first, *sizes] for first, sizes in zip((1, 0, 1), window, strict=True))
        y = F.conv2d(
            x.unsqueeze(2), weight.unsqueeze(2), None, stride, padding, dilation, geometry[-1]
        ).squeeze(2)
    else:
        y = getattr(F, f"conv{x.dim() - 2}d")(x, weight, None, *geometry)
    if pool:
        kind, cell = pool
        return pooling(y, out, kind, [cell, cell, [0] * len(cell), [1] * len(cell)], before=after)
    return y if direct else elementwise(y, out, after)


def cublas_linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    equation: str,
    before: Steps = (),
    after: Steps = (),
    tf32: bool = False,
    staged: bool = False,
    direct: bool = False,
    fused: int = 0,
    ragged: int = 0,
) -> torch.Tensor:
    """cuBLASLt applies the first `fused` steps of `after`: a bias, then ReLU or tanh GELU.

    Its fast kernels need rows that end on 16 bytes, so the last `ragged` columns are left to ours.
    """
    x = stage(x, before, weight.dtype, torch.contiguous_format) if staged else x
    if ragged:
        even, rest = slice(-ragged), slice(-ragged, None)
        matmul(
            x,
            weight[rest],
            out[..., rest],
            equation,
            (),
            columns_of(after, rest),
            tile=(16, 16, 128, 2, 3, 1, 0),
        )
        cublas_linear(x, weight[even], out[..., even], equation, (), columns_of(after, even), fused=fused)
        return out
    rows = x.reshape(-1, x.shape[-1])
    if fused == 2:
        y = torch._addmm_activation(after[0][1], rows, weight.T, use_gelu=after[1][0] == "gelu_tanh")
    else:
        y = F.linear(rows, weight, after[0][1] if fused else None)
    return y.view(out.shape) if direct else elementwise(y.view(out.shape), out, after[fused:])


def columns_of(steps: Steps, some: slice) -> Steps:
    return [[t[..., some] if getattr(t, "shape", ())[-1:] > (1,) else t for t in step] for step in steps]


def library_einsum(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    equation: str,
    before: Steps = (),
    after: Steps = (),
    tf32: bool = False,
    staged: bool = False,
) -> torch.Tensor:
    x = stage(x, before, weight.dtype, torch.preserve_format) if staged else x
    return elementwise(torch.einsum(equation, x, weight), out, after)


def library_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    bias: torch.Tensor | None,
    causal: bool,
    scale: float,
    activation: str,
    angles: Sequence[torch.Tensor] = (),
    keep_k: torch.Tensor | None = None,
    keep_v: torch.Tensor | None = None,
    backend: str = "EFFICIENT_ATTENTION",
    direct: bool = False,
) -> torch.Tensor:
    """For a softmax. `direct` holds only where the library lays its result out as `out` is."""
    q = rotary(q, torch.empty_like(q), angles) if angles else q
    for keep, t in ((keep_k, k), (keep_v, v)):
        if keep is not None:
            elementwise(t, keep)
    q, k, v = (t[(None,) * (4 - t.dim())] for t in (q, k, v))  # The fused kernels want four dimensions.
    mask = None if causal or bias is None else bias[(None,) * (4 - bias.dim())]
    grouped = q.shape[1] != k.shape[1]
    fallbacks = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with sdpa_kernel([getattr(SDPBackend, backend), *fallbacks], set_priority=True):
        y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=grouped)
    y = y.reshape(out.shape)
    return y if direct and (y.stride(), y.dtype) == (out.stride(), out.dtype) else elementwise(y, out)
