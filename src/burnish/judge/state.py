"""Finds the attributes that a call of a model changes."""

from typing import Any

from torch import nn

from burnish.problems.reference import plain_attributes


def marks_of(model: nn.Module) -> dict[str, tuple[Any, ...]]:
    """A mark for each attribute that changes when it is rebound or written. It keeps the value alive."""
    tensors = {**dict(model.named_buffers()), **{path: x for path, _, _, x in plain_attributes(model)}}
    marks: dict[str, tuple[Any, ...]] = {path: (x, id(x), x._version) for path, x in tensors.items()}
    for prefix, module in model.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, bool | int | float | str):
                marks[f"{prefix}.{name}".lstrip(".")] = (value, repr(value))
    return marks


def changed(before: dict[str, tuple[Any, ...]], after: dict[str, tuple[Any, ...]]) -> list[str]:
    return [name for name, mark in after.items() if mark[1:] != before.get(name, ())[1:]]
