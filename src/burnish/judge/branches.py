"""Finds the piecewise ops that a call's values never make act, and leaves them out of another call."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_PIECEWISE = frozenset(
    {"relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "celu", "hardtanh", "threshold", "hardshrink"}
    | {"clamp", "clamp_min", "clamp_max", "clip", "maximum", "minimum", "max", "min", "fmax", "fmin"}
    | {"abs", "absolute", "where", "masked_fill"}
)
Idle = dict[tuple[int, str], int]
"""For an op's position in the call and its name, the argument that it hands on unchanged."""


class Branches(TorchFunctionMode):
    """Notes the idle ops of a call. Given those of another call, it skips them instead."""

    def __init__(self, skipped: Idle | None = None) -> None:
        super().__init__()
        self.idle: Idle = {}
        self._skipped = skipped
        self._count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if torch.compiler.is_compiling() or name.strip("_") not in _PIECEWISE or "out" in kwargs:
            return func(*args, **kwargs)
        self._count += 1
        key, in_place = (self._count, name.strip("_")), name.endswith("_") or kwargs.get("inplace")
        if self._skipped is not None:
            if key not in self._skipped:
                return func(*args, **kwargs)
            return args[0] if in_place else args[self._skipped[key]].clone()
        before = [args[0].clone()] if in_place and args else args
        result = func(*args, **kwargs)
        if torch.is_tensor(result) and result.is_floating_point():
            for index, x in enumerate(before):
                if (
                    torch.is_tensor(x)
                    and (x.dtype, x.device) == (result.dtype, result.device)
                    and x.equal(result)
                ):
                    self.idle.setdefault(key, index)
        return result
