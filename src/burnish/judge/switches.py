"""The global torch settings that a Program must leave as it found them."""

from typing import Any

import torch


def switches() -> dict[str, str]:
    backends: Any = torch.backends
    values = {
        "TF32 for matrix products": backends.cuda.matmul.fp32_precision == "tf32",
        "TF32 for convolutions": backends.cudnn.conv.fp32_precision == "tf32",
        "fp16 accumulation": backends.cuda.matmul.allow_fp16_accumulation,
        "reduced-precision fp16 sums": backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
        "reduced-precision bf16 sums": backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
        "flash attention": backends.cuda.flash_sdp_enabled(),
        "memory-efficient attention": backends.cuda.mem_efficient_sdp_enabled(),
        "cuDNN attention": backends.cuda.cudnn_sdp_enabled(),
        "math attention": backends.cuda.math_sdp_enabled(),
        "torch.backends.mkldnn.enabled": backends.mkldnn.enabled,
        "torch.backends.cudnn.deterministic": backends.cudnn.deterministic,
        "torch.backends.cudnn.benchmark": backends.cudnn.benchmark,
        "torch.backends.cudnn.enabled": backends.cudnn.enabled,
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
        "default dtype": torch.get_default_dtype(),
        "gradient mode": torch.is_grad_enabled(),
        "autocast": torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"),
        "torch function and dispatch modes": torch._C._len_torch_function_stack()
        + torch._C._len_torch_dispatch_stack(),
        "current stream": torch.cuda.is_initialized()
        and torch.cuda.current_stream() != torch.cuda.default_stream(),
        "thread count": torch.get_num_threads(),
    }
    return {name: str(value) for name, value in values.items()}
