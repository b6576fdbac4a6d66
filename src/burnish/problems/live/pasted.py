"""Copied into the source of a live module, which rebuilds it with these."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn


class Slot:
    """A parameter or buffer: a tensor, None, or the path of the one that it is tied to."""

    def __init__(self, table: str, content: Any, persistent: bool = True) -> None:
        self.table, self.content, self.persistent = table, content, persistent


def unset(shape: Sequence[int], dtype: torch.dtype, stride: Sequence[int] | None = None) -> torch.Tensor:
    """Full of NaN, so that nobody takes a model that `load_state_dict` has not filled for a working one."""
    x = torch.empty_strided(shape, stride, dtype=dtype) if stride else torch.empty(shape, dtype=dtype)
    return x.fill_(float("nan") if x.is_floating_point() or x.is_complex() else 0)


def parameter(of: Any, dtype: torch.dtype = torch.float32, stride: Any = None, frozen: bool = False) -> Slot:
    is_shape = isinstance(of, list)
    return Slot("_parameters", nn.Parameter(unset(of, dtype, stride), not frozen) if is_shape else of)


def buffer(of: Any, dtype: torch.dtype = torch.float32, stride: Any = None, persistent: bool = True) -> Slot:
    return Slot("_buffers", unset(of, dtype, stride) if isinstance(of, list) else of, persistent)


def bare(kind: Any, /, **attributes: Any) -> nn.Module:
    """A module whose own constructor has not run."""
    module = object.__new__(kind)
    nn.Module.__init__(module)
    vars(module).update(attributes)
    return module


class Tree:
    """Puts modules together by their dotted paths."""

    def __init__(self, root: nn.Module) -> None:
        nn.Module.__init__(root)
        self.root = root

    def __getitem__(self, path: str) -> Any:
        found: Any = self.root
        for name in filter(None, path.split(".")):
            found = next(x[name] for x in (found._modules, found._parameters, found._buffers) if name in x)
        return found

    def add(self, path: str, module: Any, /, **attributes: Any) -> None:
        """`module` is a class, a finished module or None."""
        parent, _, name = path.rpartition(".")
        self[parent]._modules[name] = bare(module) if isinstance(module, type) else module
        self.set(path, **attributes)

    def set(self, path: str, /, **attributes: Any) -> None:
        module = self[path]
        for name, value in attributes.items():
            if isinstance(value, Slot):
                tied = isinstance(value.content, str)
                vars(module)[value.table][name] = self[value.content] if tied else value.content
                module._non_persistent_buffers_set.update([] if value.persistent else [name])
            else:
                vars(module)[name] = value


class Constants:
    """Reads the tensors that no `state_dict` holds, and moves those that belong on the model's device."""

    def __init__(self) -> None:
        self.following: list[torch.Tensor] = []

    def __call__(self, name: str, follows: bool = True, finish: Any = torch.detach) -> torch.Tensor:
        with safe_open(Path(__file__).with_name("constants.safetensors"), "pt") as file:
            x = finish(file.get_tensor(name).clone())
        self.following += [x] * follows
        return x

    def follow(self, move: Callable[[torch.Tensor], torch.Tensor]) -> None:
        for x in self.following:
            if (device := move(x.new_empty(0)).device).type != "meta":
                x.data = x.data.to(device)


def restored(value: Any, state: Any = None, items: Iterable[Any] = (), pairs: Iterable[Any] = ()) -> Any:
    """Finishes an object as `copy.copy` does."""
    if state is not None and hasattr(type(value), "__setstate__"):
        value.__setstate__(state)
    elif state is not None:
        for part in state if isinstance(state, tuple) else [state]:
            for name, item in (part or {}).items():
                object.__setattr__(value, name, item)
    for item in items:
        value.append(item)
    for key, item in pairs:
        value[key] = item
    return value


def parametrized(module: nn.Module) -> None:
    nn.utils.parametrize._inject_new_class(module)
    for name in vars(module)["_modules"]["parametrizations"]:
        nn.utils.parametrize._inject_property(module, name)


def constructed(kind: Any, config: Any, dtype: torch.dtype, frozen: bool = False) -> nn.Module:
    """A model of transformers, without the time that its random weights would take."""
    with torch.device("meta"):
        model = kind(config)
    made: dict[torch.Tensor, Any] = {}
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            for name, x in table.items():
                if x is not None and x not in made:
                    made[x] = unset(x.shape, dtype if x.is_floating_point() else x.dtype)
                    if table is module._parameters:
                        made[x] = nn.Parameter(made[x], x.requires_grad and not frozen)
                table[name] = made.get(x)
    return model


def announce(kind: Any) -> None:
    """transformers learns in this constructor which hidden states and attentions a class can return."""
    import transformers

    transformers.PreTrainedModel.__init__(object.__new__(kind), transformers.PreTrainedConfig())
