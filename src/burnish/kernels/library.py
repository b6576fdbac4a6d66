"""The same Regions through cuDNN, cuBLASLt and fused attention. What they cannot fuse is one more pass.

Each takes its family's arguments. With `staged` the input first passes through a kernel of ours, and with
`direct` the result is the library's own tensor, and `out` goes unused.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from burnish.kernels.convolution import Geometry, channels_last
from burnish.kernels.elementwise import elementwise, stage
from burnish.kernels.pooling import pooling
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
    x = stage(x, before, weight.dtype, channels_last(x)) if staged else x
    geometry: Any = (*window, x.shape[1] // weight.shape[1])
    if direct and after:
        bias, *residual = (step[1] for step in after[:-1])
        if residual:
            return torch.cudnn_convolution_add_relu(x, weight, residual[0], 1.0, bias.flatten(), *geometry)
        return torch.cudnn_convolution_relu(x, weight, bias.flatten(), *geometry)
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
) -> torch.Tensor:
    """cuBLASLt applies the first `fused` steps of `after`: a bias, then ReLU or tanh GELU."""
    x = stage(x, before, weight.dtype, torch.contiguous_format) if staged else x
    rows = x.reshape(-1, x.shape[-1])
    if fused == 2:
        y = torch._addmm_activation(after[0][1], rows, weight.T, use_gelu=after[1][0] == "gelu_tanh")
    else:
        y = F.linear(rows, weight, after[0][1] if fused else None)
    return y.view(out.shape) if direct else elementwise(y.view(out.shape), out, after[fused:])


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
    backend: str = "EFFICIENT_ATTENTION",
    direct: bool = False,
) -> torch.Tensor:
    """For a softmax. `direct` holds only where the library lays its result out as `out` is."""
    q, k, v = (t[(None,) * (4 - t.dim())] for t in (q, k, v))  # The fused kernels want four dimensions.
    mask = None if causal or bias is None else bias[(None,) * (4 - bias.dim())]
    fallbacks = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with sdpa_kernel([getattr(SDPBackend, backend), *fallbacks], set_priority=True):
        y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale).reshape(out.shape)
    return y if direct and (y.stride(), y.dtype) == (out.stride(), out.dtype) else elementwise(y, out)
