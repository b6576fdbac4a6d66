"""Describes a call or a result in words, which the source of an exported module also dispatches on."""

import enum
from typing import Any

import torch

from burnish.calls.packing import contents


def form_of(value: Any, tensors: list[Any], around: tuple[int, ...] = ()) -> str:
    """All about `value` but the sizes and values of its tensors, which are added to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return f"{'float' if value.is_floating_point() else str(value.dtype)[6:]}[{value.dim()}d]"
    if isinstance(value, enum.Enum):
        return value.name
    name = type(value).__name__.rstrip("_0123456789")
    if id(value) in around or (found := contents(value)) is None:
        return repr(value) if isinstance(value, int | float | str | torch.dtype | torch.Size | None) else name
    parts = [(key, part) for table in found for key, part in sorted(table.items(), key=lambda x: str(x[0]))]
    forms = (f"{key}: {form_of(part, tensors, (*around, id(value)))}" for key, part in parts)
    return f"{name}({', '.join(forms)})"
