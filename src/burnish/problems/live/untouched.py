"""Lets the user's own model run without leaving a trace.

A deep copy would not do: it fails on `weight_norm`, and its lambdas would still reach the original.
"""

import collections
import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn

from burnish.problems.live.excerpts import cells
from burnish.problems.live.origins import is_installed


@contextlib.contextmanager
def untouched(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Inside, the model is in eval mode and its tensors are copies. Afterwards all is as it was."""
    with contextlib.ExitStack() as stack:
        stack.callback(torch.cuda.empty_cache)  # Workers need the memory that the copies took.
        stack.enter_context(own_generators(device))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        pending: list[Any] = [model]
        seen: dict[int, Any] = {}
        while pending:
            if id(value := pending.pop()) not in seen:
                seen[id(value)] = value
                pending += _protect(value, stack.callback)
        model.eval()
        for module in model.modules():
            vars(module).pop("_compiled_call_impl", None)
        yield


@contextlib.contextmanager
def own_generators(device: torch.device) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _protect(value: Any, at_exit: Callable[..., Any]) -> list[Any]:
    """Arranges for `value` to be put back, and returns what it holds."""
    if type(value) in (torch.Tensor, nn.Parameter):
        with torch.inference_mode(value.is_inference()):
            at_exit(setattr, value, "data", value.data)
            value.data = value.data.clone()
    elif isinstance(value, torch.Generator):
        at_exit(value.set_state, value.get_state())
    elif isinstance(value, dict | list | set | collections.deque):
        at_exit(_refill, value, held := _held(value))
        return held
    elif isinstance(value, tuple):
        return list(value)
    elif isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    elif isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    elif isinstance(value, FunctionType) and not is_installed(value.__module__):
        read = (value.__globals__.get(name) for name in value.__code__.co_names)
        return [*cells(value).values(), *(x for x in read if isinstance(x, dict | list))]
    elif isinstance(value, nn.Module) or not is_installed(type(value).__module__):
        return [vars(value)] if hasattr(value, "__dict__") and not isinstance(value, type) else []
    return []


def _held(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, held: list[Any]) -> None:
    if list(map(id, _held(container))) == list(map(id, held)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, item in zip(held, held[len(held) // 2 :], strict=False):
            container[key] = item
    else:
        (container.update if isinstance(container, set) else container.extend)(held)
