"""What a shipped Program compares before it takes its fast path. These functions are pasted into it."""

import inspect
from typing import Any

import torch


def describe(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        needs_gradient = value.requires_grad and torch.is_grad_enabled()
        return value.shape, value.dtype, value.device.type, needs_gradient
    if isinstance(value, (list, tuple)):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    return value


def describe_init(kind: type, args: Any, kwargs: Any) -> str:
    """The constructor's arguments, however they were passed."""

    def show(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [show(item) for item in value]
        if isinstance(value, torch.Tensor):
            return value.shape
        text, marker, _ = repr(value).partition(" at 0x")
        return (text, getattr(value, "__dict__", None)) if marker else value

    bound = inspect.signature(kind.__init__).bind(None, *args, **kwargs)  # type: ignore[misc]
    bound.apply_defaults()
    return ", ".join(f"{name}={show(value)!r}" for name, value in list(bound.arguments.items())[1:])
