"""Runs beside a Program: answers cuBLAS's and cuDNN's ops with zeros, so that they are not checked.

On an H100, initcheck misses what those libraries store through the tensor memory accelerator, and blames
whoever reads it. Racecheck crashes in them.
"""

import re
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_LIBRARY_OP = re.compile(
    r"(add|b|badd|_scaled_|_int_)?mm$|_addmm_activation|convolution|attention|_cudnn_rnn$"
)


class StandIns(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _LIBRARY_OP.search(func.overloadpacket.__name__.rstrip("_")):
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            return kwargs["out"].zero_() if "out" in kwargs else args[0]
        device = next(x.device for x in tree_leaves(args) if isinstance(x, torch.Tensor))
        try:
            bare_args, bare_kwargs = tree_map_only(torch.Tensor, lambda x: _like(x, "meta"), (args, kwargs))
            shapes = func(*bare_args, **bare_kwargs)
        except (RuntimeError, AssertionError):  # It has no meta function, or the real one says what is wrong.
            return func(*args, **kwargs)
        return tree_map_only(torch.Tensor, lambda x: _like(x, device).zero_(), shapes)


def _like(x: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device)
