"""Whether two instances of a model are the same, once one has loaded the other's `state_dict`."""

import types
from typing import Any

import torch
from torch import nn

_DEEPEST = 8
_VALUES = (bool, int, float, complex, str, bytes, range, torch.dtype, torch.device)


def differ_only_in_weights(one: nn.Module, other: nn.Module) -> bool:
    """False too if they hold anything that cannot be compared."""
    ours, theirs = one.state_dict(keep_vars=True), other.state_dict(keep_vars=True)
    parts = list(one.modules()), list(other.modules())
    if list(ours) != list(theirs) or len(parts[0]) != len(parts[1]):
        return False
    weights = {id(ours[name]): theirs[name] for name in ours}
    modules = {id(a): b for a, b in zip(*parts, strict=True)}

    def same(a: Any, b: Any, depth: int) -> bool:
        if a is b:
            return True
        if type(a) is not type(b) or depth > _DEEPEST:
            return False
        if id(a) in modules:
            return modules[id(a)] is b
        if isinstance(a, torch.Tensor):
            if a.layout != torch.strided or _form(a) != _form(b):
                return False
            return weights[id(a)] is b if id(a) in weights else torch.equal(a, b)
        if isinstance(a, (*_VALUES, set, frozenset)):
            return bool(a == b)
        held, others = _held(a), _held(b)
        if held is None or others is None or len(held) != len(others):
            return False
        return all(same(x, y, depth + 1) for x, y in zip(held, others, strict=True))

    return all(type(a) is type(b) and same(vars(a), vars(b), 0) for a, b in zip(*parts, strict=True))


def _form(x: torch.Tensor) -> tuple[Any, ...]:
    return x.shape, x.stride(), x.dtype, x.device


def _held(item: Any) -> list[Any] | None:
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list | tuple):
        return list(item)
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, types.FunctionType):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        return [item.__code__, item.__defaults__, item.__kwdefaults__, cells]
    # A class that is written in C, or has slots, may hold more than its `__dict__` shows.
    is_plain = type(item).__new__ is object.__new__ and not hasattr(item, "__slots__")
    return [vars(item)] if is_plain and hasattr(item, "__dict__") else None
