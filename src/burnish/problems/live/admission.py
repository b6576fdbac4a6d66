"""Refuses, with the fix, the modules that cannot become a Problem."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from burnish.calls.packing import tensors_in
from burnish.core.errors import ProblemError, UsageError
from burnish.problems.examples import Call

_WRAPPERS = {
    "OptimizedModule": ("is already compiled", "Use the module inside it, `._orig_mod`, in its place."),
    "DataParallel": ("spreads over devices", "Use the module inside it, `.module`, in its place."),
    "DistributedDataParallel": ("spreads over devices", "Use the module inside it, `.module`, in its place."),
    "ScriptModule": ("is TorchScript", "Use the module that it was scripted or traced from."),
}


def admit(model: Any, calls: Sequence[Call]) -> torch.device:
    """Returns the device that the model is on."""
    if not isinstance(model, nn.Module):
        raise UsageError(
            f"The model must be a torch.nn.Module, not a {type(model).__name__}. Wrap it in one."
        )
    name = type(model).__name__
    for path, module in model.named_modules():
        for kind in type(module).__mro__:
            if kind.__module__.startswith("torch.") and kind.__name__ in _WRAPPERS:
                fault, fix = _WRAPPERS[kind.__name__]
                raise ProblemError(f"{f'The submodule {path}' if path else 'The model'} {fault}. {fix}")
    weights = dict([*model.named_parameters(), *model.named_buffers()])
    for path, x in weights.items():
        if nn.parameter.is_lazy(x):
            raise ProblemError(f"{name}.{path} is lazy and has no size yet. Call the model once first.")
        if x.is_meta:
            raise ProblemError(
                f"{name}.{path} is on the meta device and has no values. Load its weights first."
            )
    for path, x in (*weights.items(), *model.state_dict().items()):
        if isinstance(x, torch.Tensor) and not _is_plain(x):
            raise ProblemError(
                f"{name}.{path} is quantized, sparse or a {type(x).__name__} of its own kind. "
                "Give a model whose weights are plain dense tensors."
            )
    inputs = tensors_in([[args, dict(kwargs)] for args, kwargs in calls])
    devices = list(dict.fromkeys(x.device for x in list(weights.values()) or inputs[:1]))
    if len(devices) > 1:
        raise ProblemError(
            f"{name} lies on both {devices[0]} and {devices[1]}. Move all of it to one device."
        )
    if devices and devices[0].type not in ("cpu", "cuda"):
        raise ProblemError(
            f"{name} is on {devices[0]}. Move it and its examples to the CPU or a CUDA device."
        )
    return devices[0] if devices else torch.device("cpu")


def _is_plain(x: torch.Tensor) -> bool:
    return type(x) in (torch.Tensor, nn.Parameter) and x.layout == torch.strided and not x.is_quantized
