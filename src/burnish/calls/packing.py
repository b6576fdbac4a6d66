"""Pasted into Programs: finds the tensors in containers and plain objects, and puts others in their place."""

import collections
import enum
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

Trail = tuple[tuple[bool, Any], ...]
"""Each step says whether it is an attribute, and gives its name or key."""


def contents(value: Any) -> tuple[dict[Any, Any], dict[str, Any]] | None:
    """The items and the attributes of `value`, read past any code of its own. None if it is a leaf."""
    if isinstance(
        value, (torch.Tensor, torch.Size, torch.SymInt, torch.SymFloat, torch.SymBool, enum.Enum)
    ) or callable(value):
        return None
    fields = dict(getattr(value, "__dict__", ()))
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    fields |= {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    for base in (collections.OrderedDict, dict):
        if isinstance(value, base):
            items = dict(base.items(value))
            return items, {name: x for name, x in fields.items() if name not in items or items[name] is not x}
    for sequence in (list, tuple):
        if isinstance(value, sequence):
            return dict(enumerate(sequence.__iter__(value))), fields  # type: ignore[arg-type]
    is_plain = type(value).__new__ is object.__new__ or isinstance(value, types.SimpleNamespace)
    return ({}, fields) if fields and is_plain else None


def assemble(kind: Any, items: dict[Any, Any], fields: dict[str, Any], mirrored: Sequence[str] = ()) -> Any:
    """The inverse of `contents`. The `mirrored` items are attributes too."""
    if issubclass(kind, tuple):
        value = getattr(kind, "_make", kind)(list(items.values()))
    else:
        value = kind.__new__(kind)
    if isinstance(value, list):
        list.extend(value, items.values())
    elif isinstance(value, dict):
        base: Any = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        for key, item in items.items():
            base.__setitem__(value, key, item)
    for name, item in (*fields.items(), *((name, items[name]) for name in mirrored)):
        object.__setattr__(value, name, item)
    return value


class Packing:
    """The form of one value, without its tensors."""

    def __init__(self, example: Any) -> None:
        self.paths: list[Trail] = []
        self.pack = self._packer(example, (), ())
        """Makes a value of this form from tensors, in the order of `take`."""

    def take(self, value: Any) -> list[torch.Tensor]:
        tensors = []
        for path in self.paths:
            item = value
            for is_attribute, key in path:
                item = getattr(item, key) if is_attribute else item[key]
            tensors.append(item)
        return tensors

    def _packer(self, value: Any, path: Trail, around: tuple[int, ...]) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, torch.Tensor):
            self.paths.append(path)
            return operator.itemgetter(len(self.paths) - 1)
        if id(value) in around or (found := contents(value)) is None:
            return lambda _, leaf=value: leaf  # type: ignore[misc]
        kind = type(value)
        items: dict[Any, Any] = {}
        fields: dict[str, Any] = {}
        for packers, parts in zip((items, fields), found, strict=True):
            for key, part in parts.items():
                packers[key] = self._packer(part, (*path, (packers is fields, key)), (*around, id(value)))
        if kind in (list, tuple):
            return lambda tensors: kind([pack(tensors) for pack in items.values()])
        mirrored = [name for name in getattr(value, "__dict__", ()) if name not in fields]
        return lambda tensors: assemble(
            kind,
            {key: pack(tensors) for key, pack in items.items()},
            {name: pack(tensors) for name, pack in fields.items()},
            mirrored,
        )


def tensors_in(value: Any) -> list[torch.Tensor]:
    return Packing(value).take(value)


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    packing = Packing(value)
    return packing.pack([function(x) for x in packing.take(value)])
