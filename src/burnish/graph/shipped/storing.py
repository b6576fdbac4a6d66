"""Leaves in a model what a call of the reference would."""

from collections.abc import Sequence
from typing import Any

import torch

from burnish.graph.shipped.first_call import FirstCall, Run


def storing(run: Run, call: FirstCall, model: Any, places: Sequence[tuple[str, Any]]) -> Run:
    """`run` also returns a tensor for each place: a block of a cache, or with None a whole attribute."""
    caches, targets = [], []
    for dotted, index in places:
        path, _, name = dotted.rpartition(".")
        owner = model.get_submodule(path)
        # `Module.__setattr__` and `__getattr__` take microseconds.
        held = owner._buffers if name in owner._buffers else vars(owner)
        targets.append((held, name, None if index is None else held[name][index]))
        if index is not None:
            caches.append((held, name, held[name]))
    otherwise = call.through(model._on_reference_path)

    def run_and_store(*tensors: torch.Tensor) -> Any:
        if any(held.get(name) is not cache for held, name, cache in caches):  # It has been replaced.
            return otherwise(*tensors)
        result, stored = run(*tensors)
        for (held, name, block), x in zip(targets, stored, strict=True):
            if block is None:
                held[name] = x
            else:
                block.copy_(x)
        return result

    return run_and_store
