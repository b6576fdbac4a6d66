"""What a shipped Program asks before it takes its fast path."""

import inspect
from typing import Any

import torch

from burnish.graph.spelling import literal


def conditions(name: str, value: Any) -> list[str]:
    """Expressions that all hold if `name` is like `value`. Written out, they cost a call about 1 µs."""
    if isinstance(value, torch.Tensor):
        return [
            f"isinstance({name}, torch.Tensor)",
            f"{name}.shape == {tuple(value.shape)}",
            f"{name}.dtype == {value.dtype}",
            f"{name}.is_{value.device.type}",
            f"not ({name}.requires_grad and torch.is_grad_enabled())",
        ]
    if isinstance(value, dict):
        own, items = [f"type({name}) is dict", f"{name}.keys() == set({literal(list(value))})"], value
    elif isinstance(value, list | tuple):
        own, items = (
            [f"type({name}) in (list, tuple)", f"len({name}) == {len(value)}"],
            dict(enumerate(value)),
        )
    else:
        return [f"type({name}) is type({literal(value)})", f"{name} == {literal(value)}"]
    return own + [test for key, item in items.items() for test in conditions(f"{name}[{literal(key)}]", item)]


def describe_init(kind: Any, args: Any, kwargs: Any) -> str:
    """The constructor's arguments, however they were passed."""

    def show(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [show(item) for item in value]
        if isinstance(value, torch.Tensor):
            return value.shape
        text, marker, _ = repr(value).partition(" at 0x")
        return (text, getattr(value, "__dict__", None)) if marker else value

    bound = inspect.signature(kind.__init__).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return ", ".join(f"{name}={show(value)!r}" for name, value in list(bound.arguments.items())[1:])
