"""Describes nested arguments and results as plain data, and moves their tensors through raw bytes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

Layout = dict[str, Any]
_ALIGNMENT = 256


def describe(value: Any, *, result: bool = False) -> tuple[Layout, list[torch.Tensor]]:
    """The layout of `value`, and its tensors in order.

    In a `result`, a Python float counts as a tensor, so that the contract applies to it.
    """
    tensors: list[torch.Tensor] = []
    return _walk(value, tensors, result), tensors


def _walk(item: Any, tensors: list[torch.Tensor], result: bool) -> Layout:
    """Not a closure: one that calls itself is a cycle, which keeps gigabytes of tensors alive."""
    # Exact types: a subclass could put off its work until it is read, after the clock has stopped.
    if type(item) in (torch.Tensor, torch.nn.Parameter) and item.layout == torch.strided:
        tensors.append(item)
        dense = item if item.is_contiguous() else torch.empty_like(item, device="meta")
        return {
            "kind": "tensor",
            "dtype": str(item.dtype).removeprefix("torch."),
            "shape": list(item.shape),
            "stride": list(dense.stride()),
            "device": item.device.type,
        }
    # For the same reason, a container is read through its built-in base.
    if isinstance(item, list):
        return {"kind": "list", "items": [_walk(x, tensors, result) for x in list.__iter__(item)]}
    if isinstance(item, tuple):
        return {"kind": "tuple", "items": [_walk(x, tensors, result) for x in tuple.__iter__(item)]}
    if isinstance(item, dict) and all(isinstance(key, str) for key in dict.keys(item)):
        keys = sorted(dict.keys(item))
        return {
            "kind": "dict",
            "keys": keys,
            "items": [_walk(dict.__getitem__(item, k), tensors, result) for k in keys],
        }
    if result and type(item) is float:
        number = torch.tensor(item, dtype=torch.float64, device="cpu")
        return {**_walk(number, tensors, result), "device": "python"}
    if item is None or isinstance(item, bool | int | float | str):
        return {"kind": "value", "value": item}
    return {"kind": "unsupported", "type": type(item).__name__}


def leaves(layout: Layout, name: str = "") -> Iterator[tuple[str, Layout]]:
    if "items" not in layout:
        yield name, layout
        return
    for key, item in zip(layout.get("keys", range(len(layout["items"]))), layout["items"], strict=True):
        yield from leaves(item, f"{name}[{key!r}]")


def tensor_leaves(layout: Layout, name: str = "") -> list[tuple[str, Layout]]:
    return [(path, leaf) for path, leaf in leaves(layout, name) if leaf["kind"] == "tensor"]


def rebuild(layout: Layout, take: Callable[[], torch.Tensor]) -> Any:
    """The inverse of `describe`; `take` yields the tensors in order."""
    if layout["kind"] == "tensor":
        return take()
    if layout["kind"] == "value":
        return layout["value"]
    items = [rebuild(item, take) for item in layout["items"]]
    if layout["kind"] == "dict":
        return dict(zip(layout["keys"], items, strict=True))
    return items if layout["kind"] == "list" else tuple(items)


def size(layout: Layout) -> int:
    return sum(_padded(_bytes(leaf)) for _, leaf in tensor_leaves(layout))


def views(layout: Layout, memory: torch.Tensor) -> list[torch.Tensor]:
    """The layout's tensors, as they lie in a slot of the mailbox."""
    found, offset = [], 0
    for _, leaf in tensor_leaves(layout):
        flat = memory[offset : offset + _bytes(leaf)].view(getattr(torch, leaf["dtype"]))
        found.append(flat.as_strided(leaf["shape"], leaf["stride"]))
        offset += _padded(_bytes(leaf))
    return found


def write(layout: Layout, tensors: list[torch.Tensor], memory: torch.Tensor) -> None:
    for view, tensor in zip(views(layout, memory), tensors, strict=True):
        view.copy_(tensor)


def identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Like `torch.equal`, but NaN equals NaN."""
    b = b.to(a.device)
    return torch.equal(a, b) or (a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all()))


def show(layout: Layout) -> str:
    """What must match between a Program's result and the reference's."""
    if layout["kind"] == "tensor":
        if layout["device"] == "python":
            return "a float"
        return f"{layout['dtype']}{layout['shape']} on {layout['device']}"
    if layout["kind"] == "value":
        return repr(layout["value"])
    if layout["kind"] == "unsupported":
        return f"a {layout['type']}"
    items = [show(item) for item in layout["items"]]
    if layout["kind"] == "dict":
        items = [f"{key}: {item}" for key, item in zip(layout["keys"], items, strict=True)]
    return f"{layout['kind']}({', '.join(items)})"


def _bytes(leaf: Layout) -> int:
    return math.prod(leaf["shape"]) * getattr(torch, leaf["dtype"]).itemsize


def _padded(count: int) -> int:
    return (count // _ALIGNMENT + 1) * _ALIGNMENT
