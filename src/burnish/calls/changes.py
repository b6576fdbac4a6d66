"""Tells whether a call changes the lists, dicts and objects that it is given, such as a cache."""

from typing import Any

import torch

from burnish.calls.packing import contents

_DEEPEST = 12


def fingerprint(value: Any, depth: int = 0) -> Any:
    """Tensors count by identity, so compare two while the first one's tensors are alive."""
    if depth > _DEEPEST or (found := contents(value)) is None:
        return id(value) if isinstance(value, torch.Tensor) else repr(value)
    return [[(key, fingerprint(item, depth + 1)) for key, item in part.items()] for part in found]
