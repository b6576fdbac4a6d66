"""Makes an example for each size that `dynamic_shapes` names."""

import inspect
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from burnish.calls.packing import Packing, contents
from burnish.core.errors import UsageError
from burnish.problems.examples import Call, resized
from burnish.problems.sizes import MOST_BUCKETS, bucket_sizes

_SPECS = "Give a torch.export.Dim with a max, a range, or a list of sizes."
_LARGEST = 2**31


@dataclass
class _Axis:
    """Dimensions that move together."""

    name: str
    sizes: list[int]
    places: list[tuple[int, int, Any]] = field(default_factory=list)
    """A tensor's position in the call, its dimension, and the function from the axis's size to its own."""


def expanded(model: nn.Module, calls: Sequence[Call], dynamic_shapes: Any) -> tuple[list[Call], list[str]]:
    """The given calls, then resized ones of the first for the sizes that none of them has, with labels."""
    value = tuple(calls[0][0]), dict(calls[0][1])
    packing = Packing(value)
    tensors = packing.take(value)
    axes = _axes(packing, tensors, _by_argument(model, value, dynamic_shapes))
    if (count := math.prod(len(axis.sizes) for axis in axes)) > MOST_BUCKETS:
        raise UsageError(
            f"dynamic_shapes names {count} combinations of sizes, and each would be tuned and checked on its "
            f"own. Name at most {MOST_BUCKETS}, with lists such as [1, 8, 32]: any other shape still works."
        )
    found, labels = list(calls), [_label(axes, packing, call) for call in calls]
    for sizes in itertools.product(*(axis.sizes for axis in axes)):
        changed = list(tensors)
        for axis, size in zip(axes, sizes, strict=True):
            for index, dim, derive in axis.places:
                changed[index] = resized(changed[index], dim, derive(size))
        if (label := _label(axes, packing, call := packing.pack(changed))) not in labels:
            found.append(call)
            labels.append(label)
    return found, labels


def _label(axes: list[_Axis], packing: Packing, call: Call) -> str:
    value = tuple(call[0]), dict(call[1])
    if Packing(value).paths != packing.paths:
        return ""
    shapes = [x.shape for x in packing.take(value)]
    places = [(axis.name, *axis.places[0][:2]) for axis in axes]
    return ", ".join(
        f"{name}={shapes[index][dim]}" for name, index, dim in places if dim < len(shapes[index])
    )


def _by_argument(model: nn.Module, call: Call, specs: Any) -> Iterator[tuple[tuple[Any, ...], str, int, Any]]:
    args, kwargs = call
    parameters = inspect.signature(model.forward).parameters.values()
    named = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    names = [*named[: len(args)], *(f"args[{i}]" for i in range(len(named), len(args)))]
    given: dict[str, tuple[Any, Any]] = {name: ((0, i), args[i]) for i, name in enumerate(names)}
    given |= {name: ((1, name), item) for name, item in kwargs.items()}
    if isinstance(specs, list | tuple) and len(specs) <= len(given):
        specs = dict(zip(given, specs, strict=False))
    if not isinstance(specs, Mapping):
        raise UsageError(
            f"dynamic_shapes must be a dict by the names {', '.join(given)}, or a tuple of at most "
            f"{len(given)}, such as {{'{next(iter(given), 'x')}': {{0: [1, 8, 32]}}}}."
        )
    for name, spec in specs.items():
        if name not in given and spec is not None:
            raise UsageError(f"dynamic_shapes names {name!r}, but the example gives only {', '.join(given)}.")
        yield from _dimensions(*given[name], name, spec) if spec is not None else ()


def _dimensions(
    path: tuple[Any, ...], value: Any, name: str, spec: Any
) -> Iterator[tuple[Any, str, int, Any]]:
    if not isinstance(spec, Mapping | list | tuple):
        raise UsageError(f"dynamic_shapes must give {name} a dict by dimension, such as {{0: [1, 8, 32]}}.")
    items, fields = contents(value) or ({}, {})
    for key, part in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
        if part is None or part is torch.export.Dim.STATIC:
            continue
        if not isinstance(value, torch.Tensor):
            if key not in items and key not in fields:
                raise UsageError(f"dynamic_shapes names {name}[{key!r}], which is no tensor of the example.")
            yield from _dimensions((*path, key), (items | fields)[key], f"{name}[{key!r}]", part)
        elif type(key) is not int or not -value.dim() <= key < value.dim() or not value.shape[key]:
            raise UsageError(
                f"dynamic_shapes names dimension {key!r} of {name}, which is {list(value.shape)}."
            )
        elif type(part) is not int or part != value.shape[key]:
            yield path, name, key % value.dim(), part


def _axes(packing: Packing, tensors: list[Any], wanted: Iterator[tuple[Any, str, int, Any]]) -> list[_Axis]:
    positions = {tuple(key for _, key in path): index for index, path in enumerate(packing.paths)}
    axes: dict[Any, _Axis] = {}
    for path, name, dim, spec in wanted:
        index, root = positions[path], getattr(spec, "root", spec)
        sizes = _sizes(root, f"dimension {dim} of {name}")
        is_dim = isinstance(root, torch.export.Dim)
        key = root.__name__ if is_dim else (tuple(sizes), tensors[index].shape[dim])
        axis = axes.setdefault(key, _Axis(root.__name__ if is_dim else f"{name}[{dim}]", sizes))
        axis.places.append((index, dim, getattr(spec, "fn", int)))
    return list(axes.values())


def _sizes(spec: Any, where: str) -> list[int]:
    if isinstance(spec, torch.export.Dim):
        if not isinstance(spec.max, int) or spec.max > _LARGEST:
            raise UsageError(f"The Dim {spec.__name__} for {where} has no max. {_SPECS}")
        return bucket_sizes(max(1, spec.min), spec.max)
    if isinstance(spec, range) and spec and spec.step == 1:
        return bucket_sizes(spec[0], spec[-1])
    if isinstance(spec, list | tuple | range) and spec and all(type(n) is int and n > 0 for n in spec):
        return sorted(set(spec))
    raise UsageError(f"dynamic_shapes has {spec!r} for {where}. {_SPECS}")
