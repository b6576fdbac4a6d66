"""Tensors that a function of the Problem fills in a long Python loop, from numbers alone.

Traced, a mask that is written row by row is tens of thousands of nodes, and minutes of export. Here it is one
constant, and `prepare` calls the same function, which `model.py` holds as part of the reference.
"""

import contextlib
import dis
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from burnish.graph.spelling import literal

_FEWEST_OPS = 512
"""A shorter function is traced, so that the rewrites can read what it makes."""
_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)


class _Counting(TorchFunctionMode):
    ops = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ops += 1
        return func(*args, **(kwargs or {}))


class Tables:
    def __init__(self, scope: dict[str, Any]) -> None:
        """`scope` holds the globals of the Problem's source."""
        self._scope = scope
        self._looping = {name: x for name, x in scope.items() if _loops(x) and x.__globals__ is scope}
        self._found: dict[str, torch.Tensor] = {}
        self.makers: dict[str, Callable[..., Any]] = {}
        """The functions that made those."""

    def find(self, model: nn.Module, call_model: Callable[[], Any]) -> None:
        def note(name: str, source: str, make: Callable[[], Any]) -> Any:
            with _Counting() as counting:
                table = make()
            if counting.ops >= _FEWEST_OPS and type(table) is torch.Tensor and source not in self._found:
                again = make()  # The caller may write to the first.
                if again is not table and torch.equal(again, table):
                    self._found[source], self.makers[name] = again, self._looping[name]
            return table

        if self._looping:
            with _put_back([self._scope, *map(vars, model.modules())]), self._intercepted(note):
                call_model()

    def standing_in(self) -> contextlib.AbstractContextManager[None]:
        def look_up(_: str, source: str, make: Callable[[], Any]) -> Any:
            return self._found[source].clone() if source in self._found else make()

        return self._intercepted(look_up) if self._found else contextlib.nullcontext()

    def source_of(self, tensor: torch.Tensor | None) -> str | None:
        return next((source for source, table in self._found.items() if table is tensor), None)

    @contextlib.contextmanager
    def _intercepted(self, handle: Callable[[str, str, Callable[[], Any]], Any]) -> Iterator[None]:
        def instead_of(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
            def call(*args: Any, **kwargs: Any) -> Any:
                if not all(map(_is_plain, (*args, *kwargs.values()))):
                    return function(*args, **kwargs)
                given = [*map(_spelled, args), *(f"{key}={_spelled(x)}" for key, x in kwargs.items())]
                # By its bare name it could be taken for one of the Program's own.
                source = f"globals()[{literal(name)}]({', '.join(given)})"
                return handle(name, source, lambda: function(*args, **kwargs))

            return call

        with contextlib.ExitStack() as patches:
            for name, function in self._looping.items():
                patches.callback(self._scope.__setitem__, name, function)
                self._scope[name] = instead_of(name, function)
            yield


@contextlib.contextmanager
def _put_back(namespaces: list[dict[str, Any]]) -> Iterator[None]:
    """What a call memoises in these, or in their dicts and lists, a Program's new instance does not have."""
    held = [*namespaces, *(x for namespace in namespaces for x in namespace.values())]
    dicts = [(x, dict(x)) for x in held if isinstance(x, dict)]
    lists = [(x, list(x)) for x in held if type(x) is list]
    yield
    for now, before in dicts:
        for key in now.keys() - before.keys():
            del now[key]
        for key, x in before.items():
            if key not in now or now[key] is not x:
                now[key] = x
    for items, earlier in lists:
        items[:] = earlier


def _loops(item: Any) -> bool:
    return inspect.isfunction(item) and any(op.opname == "FOR_ITER" for op in dis.get_instructions(item))


def _is_plain(item: Any) -> bool:
    return all(map(_is_plain, item)) if type(item) in (tuple, torch.Size) else type(item) in _PLAIN


def _spelled(item: Any) -> str:
    if isinstance(item, torch.Size):
        return f"torch.Size({list(item)})"
    if isinstance(item, tuple):
        return f"({', '.join(map(_spelled, item))}{',' * (len(item) == 1)})"
    return literal(item)
