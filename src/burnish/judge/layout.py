"""Describes nested arguments and results as plain data, and moves their tensors through raw bytes."""

import enum
import math
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from burnish.calls.keywords import Keywords
from burnish.calls.packing import assemble, contents
from burnish.problems.reference import PROBLEM_MODULE

Layout = dict[str, Any]
_ALIGNMENT = 256
_PLAIN_MODULES = ("builtins", "collections", "torch.return_types")
"""Any container of these stands for any other of its kind."""
_CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "dict": dict,
    "keywords": Keywords,
    "object": types.SimpleNamespace,
}
_LEAVES: dict[str, Callable[[Any], Any]] = {
    "value": lambda value: value,
    "unsupported": lambda _: None,
    "dtype": lambda name: getattr(torch, name.removeprefix("torch.")),
    "device": torch.device,
    "Size": torch.Size,
}


def describe(value: Any, *, result: bool = False) -> tuple[Layout, list[torch.Tensor]]:
    """The layout of `value`, and its tensors in order.

    In a `result`, a Python float counts as a tensor, so that the contract applies to it.
    """
    tensors: list[torch.Tensor] = []
    return _walk(value, tensors, result), tensors


def _walk(item: Any, tensors: list[torch.Tensor], result: bool, around: tuple[int, ...] = ()) -> Layout:
    """Not a closure: one that calls itself is a cycle, which keeps gigabytes of tensors alive."""
    # A subclass, or a method set on one tensor, could put off work until it is read, off the clock.
    if type(item) in (torch.Tensor, torch.nn.Parameter) and item.layout == torch.strided:
        if any(hasattr(torch.Tensor, name) for name in vars(item)):
            return {"kind": "unsupported", "type": "tensor with methods of its own"}
        tensors.append(item)
        dense = item if item.is_contiguous() else torch.empty_like(item, device="meta")
        return {
            "kind": "tensor",
            "dtype": str(item.dtype).removeprefix("torch."),
            "shape": list(item.shape),
            "stride": list(dense.stride()),
            "device": item.device.type,
        }
    if result and type(item) is float:
        number = torch.tensor(item, dtype=torch.float64, device="cpu")
        return {**_walk(number, tensors, result), "device": "python"}
    if item is None or isinstance(item, bool | int | float | str):
        return {"kind": "value", "value": item}
    if isinstance(item, torch.dtype | torch.device | torch.Size):
        return {"kind": type(item).__name__, "value": list(item) if isinstance(item, tuple) else str(item)}
    if result and isinstance(item, type | enum.Enum):
        return {"kind": "value", "value": item.__name__ if isinstance(item, type) else item.name}
    found = None if id(item) in around else contents(item)
    if found is None or not all(isinstance(key, str | int) for key in found[0]):
        return {"kind": "unsupported", "type": type(item).__name__}
    items, fields = found
    kind = next((base.__name__ for base in (list, tuple, dict) if isinstance(item, base)), "object")
    keys = sorted(items, key=str) if result and kind == "dict" else list(items)
    parts = [*(items[key] for key in keys), *(fields[name] for name in sorted(fields))]
    layout = {"kind": kind, "items": [_walk(part, tensors, result, (*around, id(item))) for part in parts]}
    if kind == "dict":
        layout["keys"] = keys
    if isinstance(item, Keywords) and not result:
        return layout | {"kind": "keywords"}
    if type(item).__module__ in _PLAIN_MODULES:
        return layout
    mirrored = [name for name in getattr(item, "__dict__", ()) if name not in fields]
    own = {"module": type(item).__module__, "type": type(item).__qualname__}
    return layout | own | {"fields": sorted(fields), "mirrored": mirrored}


def _labels(layout: Layout) -> list[str]:
    fields = layout.get("fields", [])
    keys = layout.get("keys", range(len(layout["items"]) - len(fields)))
    return [*(f"[{key!r}]" for key in keys), *(f".{name}" for name in fields)]


def leaves(layout: Layout, name: str = "") -> Iterator[tuple[str, Layout]]:
    if "items" not in layout:
        yield name, layout
        return
    for label, item in zip(_labels(layout), layout["items"], strict=True):
        yield from leaves(item, name + label)


def tensor_leaves(layout: Layout, name: str = "") -> list[tuple[str, Layout]]:
    return [(path, leaf) for path, leaf in leaves(layout, name) if leaf["kind"] == "tensor"]


def rebuild(layout: Layout, take: Callable[[], torch.Tensor]) -> Any:
    """The inverse of `describe`; `take` yields the tensors in order."""
    if layout["kind"] == "tensor":
        return take().item() if layout["device"] == "python" else take()
    if "items" not in layout:
        return _LEAVES[layout["kind"]](layout.get("value"))
    parts, names = [rebuild(item, take) for item in layout["items"]], layout.get("fields", [])
    count = len(parts) - len(names)
    items = dict(zip(layout.get("keys", range(count)), parts, strict=False))
    return assemble(
        _class(layout), items, dict(zip(names, parts[count:], strict=True)), layout.get("mirrored", ())
    )


def _class(layout: Layout) -> Any:
    """Nothing is imported on a layout's word, and a Program's copy of a class stands for the Problem's."""
    module = layout.get("module", "")
    found: Any = sys.modules.get(PROBLEM_MODULE if module.startswith("_judged_") else module)
    for name in layout.get("type", "").split("."):
        found = getattr(found, name, None) or getattr(found, name.rstrip("_"), None)
    return found if isinstance(found, type) else _CONTAINERS[layout["kind"]]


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
    copy(tensors, views(layout, memory))


def copy(sources: list[torch.Tensor], targets: list[torch.Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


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
    if layout["kind"] == "unsupported":
        return f"a {layout['type']}"
    if "items" not in layout:
        return repr(layout["value"])
    names = [*layout.get("keys", [None] * (len(layout["items"]) - len(layout.get("fields", ()))))]
    items = [
        show(item) if name is None else f"{name}: {show(item)}"
        for name, item in zip([*names, *layout.get("fields", ())], layout["items"], strict=True)
    ]
    # Linking a Program beside the reference adds underscores to the names that clash.
    return f"{str(layout.get('type', layout['kind'])).rpartition('.')[2].rstrip('_')}({', '.join(items)})"


def show_arguments(layout: Layout) -> list[str]:
    shown = []
    for item in layout["items"]:
        if item["kind"] == "keywords":
            shown += [f"{key}={show(part)}" for key, part in zip(item["keys"], item["items"], strict=True)]
        else:
            shown.append(show(item))
    return shown


def _bytes(leaf: Layout) -> int:
    return math.prod(leaf["shape"]) * getattr(torch, leaf["dtype"]).itemsize


def _padded(count: int) -> int:
    return (count // _ALIGNMENT + 1) * _ALIGNMENT
