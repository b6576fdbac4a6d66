"""Every function that can implement a Region, by name, and the twin of each family."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import torch

from burnish.kernels import (
    attention,
    by_taps,
    convolution,
    depthwise,
    elementwise,
    embedding,
    large_linear,
    library,
    matmul,
    norm,
    packed,
    pooling,
    rotary,
    scan,
)
from burnish.kernels.small_linear import small_linear, small_linear_twin

Function = Callable[..., torch.Tensor]

RESULTS = ("out", "keep", "keep_k", "keep_v", "unrounded")
"""The arguments that a function writes."""

TWIN: dict[Function, Function] = {
    convolution.convolution: convolution.convolution_twin,
    depthwise.depthwise: depthwise.depthwise_twin,
    matmul.matmul: matmul.matmul_twin,
    small_linear: small_linear_twin,
    pooling.pooling: pooling.pooling_twin,
    pooling.mean: pooling.mean_twin,
    norm.layer_norm: norm.layer_norm_twin,
    attention.flash_attention: attention.flash_attention_twin,
    embedding.embedding: embedding.embedding_twin,
    rotary.rotary: rotary.rotary_twin,
    scan.scan: scan.scan_twin,
    elementwise.elementwise: elementwise.elementwise_twin,
}
_OTHERS: tuple[Function, ...] = (
    by_taps.convolution_by_taps,
    packed.convolution_packed,
    large_linear.large_linear,
    library.cudnn_convolution,
    library.cublas_linear,
    library.library_einsum,
    library.library_attention,
)
FUNCTIONS: dict[str, Function] = {function.__name__: function for function in (*TWIN, *_OTHERS)}


@functools.cache
def version() -> str:
    """Changes whenever a measurement of a kernel or of a library's call may have."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return f"{hashlib.sha256(sources).hexdigest()[:16]} cuDNN {torch.backends.cudnn.version()}"
