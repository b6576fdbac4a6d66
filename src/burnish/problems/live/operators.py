"""Custom ops, which exist only once the code that registers them has run."""

from typing import Any

from torch._library.custom_ops import OPDEFS

from burnish.problems.live.excerpts import cells, undecorated
from burnish.problems.live.origins import is_installed
from burnish.problems.live.values import Speller


def definition(spell: Speller, namespace: str, name: str) -> list[str]:
    """The names of what must run for `torch.ops.namespace.name` to exist."""
    op = OPDEFS.get(f"{namespace}::{name}")
    function = None if op is None else undecorated(function_of(op))
    if function is None:
        return [spell.page.imported(namespace)] if is_installed(namespace) else []
    if is_installed(function.__module__):
        return [spell.page.import_too(function.__module__)]
    return [spell(op)]


def function_of(op: Any) -> Any:
    """`triton_op` wraps the user's function, and keeps that as the one for fake tensors."""
    return op._abstract_fn if op._init_fn.__module__ == "torch._library.triton" else op._init_fn


def with_kernels(spell: Speller, op: Any, name: str) -> str:
    """Each registration is an assignment with a binding, so none runs again in the user's process."""
    wanted = [(f"{name}.register_fake(", op._abstract_fn)]
    for device, wrapper in op._backend_fns.items():
        kernel = cells(undecorated(wrapper) or wrapper).get("fn")
        wanted.append((f"{name}.register_kernel({device!r}, ", kernel))
    registrations = []
    for start, function in wanted:
        if function is not None and function not in (op._init_fn, function_of(op)):
            registrations.append(spell.page.assign(f"{name}_registered", f"{start}{spell(function)})"))
            spell.book.bindings[registrations[-1]] = function
    spell.page.needs(name, registrations)
    return name
