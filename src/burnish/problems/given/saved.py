"""Runs in a worker: reads `--examples` and `--weights` files. Nothing in them is ever executed."""

import inspect
import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from burnish.core.errors import UsageError
from burnish.problems.examples import Call
from burnish.problems.given.drawing import as_call

_HOLDERS = ("state_dict", "model_state_dict", "model", "module")
"""The keys under which training checkpoints keep the weights."""
_WRAPPERS = ("module.", "_orig_mod.", "model.")
"""What DataParallel, `torch.compile` and a training module put before each name."""


def saved_calls(path: Path, model: nn.Module) -> list[Call]:
    saved = _read(path, "examples")
    several = isinstance(saved, list) and not all(map(torch.is_tensor, saved))
    if isinstance(saved, list) and not several and len(saved) > 1:
        several = _are_calls(saved, model, path)
    if path.suffix.lower() == ".safetensors":  # The format keeps no order.
        unnamed = sorted(saved.keys() - inspect.signature(model.forward).parameters.keys())
        if len({name.rstrip("0123456789") for name in unnamed}) > 1 and _named_call(model, saved)[0]:
            raise UsageError(
                f"forward has no arguments named {', '.join(unnamed)}, and {path} keeps no order. "
                "Use forward's names, or number them, as x0 and x1."
            )
        saved = dict(sorted(saved.items(), key=lambda item: (len(item[0]), item[0])))
    return [_call(item, model, path) for item in (saved if several else [saved])]


def saved_weights(path: Path, model: nn.Module, submodule: str = "") -> dict[str, torch.Tensor]:
    """Under the names of `model`, where the file holds it within a larger one. The judge checks the rest."""
    state = _read(path, "weights")
    while isinstance(state, Mapping) and (keys := [k for k in _HOLDERS if isinstance(state.get(k), Mapping)]):
        state = state[keys[0]]
    if not (isinstance(state, Mapping) and state and all(map(torch.is_tensor, state.values()))):
        raise UsageError(
            f"The weights file {path} holds no state_dict. Use torch.save(model.state_dict(), FILE)."
        )
    own = model.state_dict().keys()
    prefixes = (f"{submodule}.", *_WRAPPERS)
    while not own & state.keys():
        inner = ({k.removeprefix(p): x for k, x in state.items() if str(k).startswith(p)} for p in prefixes)
        if (found := next(filter(None, inner), None)) is None:
            break
        state = found
    return dict(state)


def _are_calls(tensors: list[torch.Tensor], model: nn.Module, path: Path) -> bool:
    """A list of tensors may be one call's arguments, as from `get_inputs`, or one argument for each call."""
    fits = []
    for count in (1, len(tensors)):
        try:
            inspect.signature(model.forward).bind(*tensors[:count])
        except TypeError:
            continue
        fits.append(count)
    if len(fits) == 2:
        raise UsageError(
            f"The examples file {path} holds a list of tensors, which could be one call or several. "
            "Save (x, y) for one call, or [(x,), (y,)] for two."
        )
    return fits == [1]


def _call(item: Any, model: nn.Module, path: Path) -> Call:
    if isinstance(item, Mapping) and item and all(isinstance(key, str) for key in item):
        return _named_call(model, item)
    if isinstance(item, torch.Tensor):
        return (item,), {}
    if isinstance(item, tuple | list) and item:
        return tuple(item), {}
    raise UsageError(
        f"The examples file {path} holds no call. "
        "Save a dict of keyword arguments, a tuple of arguments, or a list of those."
    )


def _named_call(model: nn.Module, named: Mapping[str, Any]) -> Call:
    """A real call may hold names that only `**kwargs` takes, as a tokenizer's output does."""
    try:
        return as_call(model, named)
    except UsageError:
        with suppress(TypeError):
            inspect.signature(model.forward).bind(**named)
            return (), dict(named)
        raise


def _read(path: Path, what: str) -> Any:
    try:
        match path.suffix.lower():
            case ".safetensors":
                return load_file(path)
            case ".npz":
                with np.load(path) as arrays:
                    return {name: torch.from_numpy(array) for name, array in arrays.items()}
            case ".npy":
                return torch.from_numpy(np.load(path))
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Each reader has its own errors for a damaged file.
        if isinstance(error, pickle.UnpicklingError) and (name := re.search(r"GLOBAL (\S+)", str(error))):
            raise UsageError(
                f"The {what} file {path} holds a {name[1]}, and loading that could run code. "
                f"Save plain data, such as {'model.state_dict()' if what == 'weights' else 'dict(inputs)'}."
            ) from None
        raise UsageError(
            f"The {what} file {path} cannot be read ({type(error).__name__}). "
            "Give a whole .safetensors, .npz, .npy or .pt file of numbers."
        ) from None
