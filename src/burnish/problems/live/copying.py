"""Copies the user's functions and classes by source, with the globals that they need and nothing else."""

import ast
import collections
import contextlib
import enum
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import nn
from torch._library.custom_ops import CustomOpDef

from burnish.problems.live import excerpts, operators
from burnish.problems.live.excerpts import Excerpt, cells, undecorated
from burnish.problems.live.manuscript import Manuscript
from burnish.problems.live.origins import import_path, is_installed
from burnish.problems.live.page import Unwritable
from burnish.problems.live.relinking import Relinker
from burnish.problems.live.scopes import bound_names
from burnish.problems.live.values import Speller, Traced, call, is_literal

_OPS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)


class Copier:
    def __init__(self, book: Manuscript) -> None:
        self.book, self.page = book, book.page
        self.spell = Speller(book, self.define)
        self.linker = Relinker(self.spell)
        self._names: dict[Any, str] = {}
        self._spaces: dict[str, dict[str, Any]] = {}
        """Globals by the name of their module, which `sys.modules` may not know."""

    def define(self, value: Any, spell: Speller) -> str | None:
        """The expression for a module, class, function or op. None for any other value."""
        if id(value) in self._names:
            return self._names[id(value)]
        if isinstance(value, _OPS):
            name = self.page.assign("op", f"{self.page.imported('torch')}.ops.{value}")
            self.page.follows(name, operators.definition(spell, *str(value).split(".")[:2]))
            return self._names.setdefault(id(value), name)
        if isinstance(value, ModuleType):
            if not is_installed(value.__name__):
                raise Unwritable(f"its code uses the module {value.__name__} as a whole")
            return self.page.imported(value.__name__)
        if isinstance(value, Traced):
            return self._graph_class(value.module)
        is_kernel = type(value).__module__.startswith("triton.runtime")  # An autotuner is not callable.
        if isinstance(value, nn.Module | torch.Tensor) or not (callable(value) or is_kernel):
            return None
        if found := import_path(value):
            return self._imported(*found)
        if isinstance(value, type):
            return self.stand_in(value) if self._stands_in(value) else self._class(value)
        if hasattr(type(value), "__self__"):
            return f"{spell(value.__self__)}.{value.__name__}" if isinstance(value.__self__, type) else None
        return self._callable(value, spell)

    def stand_in(self, value: Any, wanted: str = "value") -> str:
        """A name that holds nothing in the file, and the user's own object in the user's process."""
        name = self._names[id(value)] = self.page.claim(getattr(value, "__name__", wanted).strip("<>"))
        self.book.bindings[name] = value
        if not isinstance(value, type):
            return self.page.add(
                name, f"{name} = {'lambda *args, **kwargs: None' if callable(value) else None}"
            )
        base = next(x for x in value.__mro__ if import_path(x))
        if hasattr(value, "_fields") or issubclass(value, enum.Enum):
            return self.page.add(name, f"{name} = {self._functional(value, name)}")
        base = nn.Module if issubclass(value, nn.Module) else base
        return self.page.add(name, f'class {name}({self.spell(base)}):\n    """Its code is in the graphs."""')

    def _stands_in(self, value: Any) -> bool:
        return self.book.standing_in and not _is_ours(value)

    def _imported(self, module: str, dotted: str) -> str:
        if module == "builtins":
            return dotted
        if module.partition(".")[0] == "torch" and module.count(".") < 2 + ("functional" in module):
            return f"{self.page.imported(module, 'F' if 'functional' in module else '')}.{dotted}"
        first, dot, rest = dotted.partition(".")
        return self.page.imported(f"{module}.{first}") + dot + rest

    @contextlib.contextmanager
    def _naming(self, key: Any, wanted: str, value: Any = None) -> Iterator[str]:
        """The name is known before the text is, since definitions may refer to each other."""
        name = self._names[key] = self.page.claim(wanted)
        try:
            yield name
        except Unwritable:
            del self._names[key]
            raise
        if value is not None and not _is_ours(value):
            self.book.bindings[name] = value

    def _member(self, value: Any, space: dict[str, Any], qualname: str) -> str | None:
        """A method or an inner class is reached through the class around it."""
        first, *rest = qualname.split(".")
        found = outer = space.get(first)
        for name in rest:
            found = getattr(found, name, None)
        is_member = rest and isinstance(outer, type) and found is value
        return ".".join([self.spell(outer), *rest]) if is_member else None

    def _callable(self, value: Any, spell: Speller) -> str | None:
        is_op = isinstance(value, CustomOpDef)
        inner = undecorated(operators.function_of(value) if is_op else value)
        if inner is None or hasattr(value, "keywords"):
            return None
        if self._stands_in(inner) and not is_op:
            return self.stand_in(value)
        self._spaces[inner.__globals__.get("__name__", "")] = inner.__globals__
        if member := self._member(value, inner.__globals__, inner.__qualname__):
            return member
        if inner is not value and getattr(excerpts.of_function(inner).node, "decorator_list", None):
            name = self._function(value, inner, spell)
            return operators.with_kernels(self.spell, value, name) if is_op else name
        return self._function(value, value, spell) if isinstance(value, FunctionType) else None

    def _function(self, value: Any, function: FunctionType, spell: Speller) -> str:
        """With the decorators that made `value` of `function`."""
        excerpt, decorated = excerpts.of_function(function), value is not function
        wanted = getattr(excerpt.node, "name", "function")
        closure = {name: x for name, x in cells(function).items() if x is not value}
        if closure and not decorated:
            return self._closure(function, excerpt, closure, spell)
        with self._naming(id(value), wanted if wanted != "_" else "function", value) as name:
            self.linker.keep_defaults(excerpt, excerpt.node, function)
            also = self.linker.relink(excerpt, function.__globals__, cells(function), decorated=decorated)
            if isinstance(excerpt.node, ast.Lambda):
                return self.page.add(name, f"{name} = {_expression(excerpt)}", also)
            excerpt.rename(name)
            return self.page.add(name, excerpt.text(decorated=decorated), also)

    def _closure(
        self, function: FunctionType, excerpt: Excerpt, closure: dict[str, Any], spell: Speller
    ) -> str:
        """A call of a function that makes it, since its variables may be parts of one instance."""
        node = excerpt.node
        self.linker.keep_defaults(excerpt, node, function)
        key = function.__code__, tuple(closure), tuple(excerpt.edits.values())
        if key not in self._names:
            with self._naming(key, f"make_{getattr(node, 'name', 'function').strip('_')}") as name:
                own = function.__code__.co_freevars
                also = self.linker.relink(excerpt, function.__globals__, {}, own, decorated=False)
                if isinstance(node, ast.Lambda):
                    body = f"    return {_expression(excerpt)}"
                else:
                    text = excerpt.text(4, decorated=False)
                    body = f"{text}\n\n{text[: len(text) - len(text.lstrip())]}return {node.name}"
                self.page.add(name, f"def {name}({', '.join(closure)}):\n{body}", also)
        return call(self._names[key], keywords={name: spell(x, name) for name, x in closure.items()})

    def _class(self, kind: type) -> str:
        written = [x for x in excerpts.methods(kind) if x.__code__.co_qualname.startswith(kind.__qualname__)]
        home = self._spaces.get(kind.__module__) or getattr(sys.modules.get(kind.__module__), "__dict__", {})
        space = self._spaces[kind.__module__] = written[0].__globals__ if written else home
        if member := self._member(kind, space, kind.__qualname__):
            return member
        with self._naming(id(kind), kind.__name__, kind) as name:
            try:
                excerpt = excerpts.of_class(kind)
            except Unwritable:
                if written or not (hasattr(kind, "_fields") or issubclass(kind, enum.Enum)):
                    raise
                return self.page.add(name, f"{name} = {self._functional(kind, name)}")
            self.linker.keep_members(excerpt, kind)
            closure = {key: x for method in written for key, x in cells(method).items()}
            also = self.linker.relink(excerpt, space, closure)
            excerpt.rename(name)
            return self.page.add(name, self._with_additions(excerpt, kind, written), also)

    def _with_additions(self, excerpt: Excerpt, kind: type, written: list[FunctionType]) -> str:
        """Notebooks often give a class its methods after the cell that defines it."""
        text, stated = excerpt.text(), {name for x in excerpt.node.body for name in bound_names(x)}
        line = excerpt.source.split("\n")[excerpt.node.body[-1].lineno - 1]
        indent = line[excerpt.node.col_offset : excerpt.node.body[-1].col_offset]
        for name, value in vars(kind).items():
            function = undecorated(value) if isinstance(value, FunctionType) else None
            foreign = function and function not in written and not is_installed(function.__module__)
            if name[0] != "_" and (foreign or (name not in stated and is_literal(value))):
                text += f"\n{indent}{name} = {self.spell(value, name)}"
        return text

    def _functional(self, kind: Any, name: str) -> str:
        """A named tuple or an enumeration, from its fields alone."""
        if issubclass(kind, enum.Enum):
            base = next(x for x in kind.__mro__ if issubclass(x, enum.Enum) and import_path(x))
            return call(self.spell(base), map(self.spell, [name, {x.name: x.value for x in kind}]))
        defaults = (
            {"defaults": self.spell(list(kind._field_defaults.values()))} if kind._field_defaults else {}
        )
        return call(self.spell(collections.namedtuple), map(self.spell, [name, kind._fields]), defaults)

    def graph_function(self, graph: torch.fx.Graph, name: str, indent: int = 0) -> tuple[str, list[str]]:
        """The text of a graph's `forward` under another name, and what else it needs."""
        code = graph.python_code("self")
        source = "\n".join(line.rstrip() for line in code.src.split("\n"))
        excerpt = Excerpt("", source, excerpts.parsed(source).body[-1])
        also = self.linker.relink(excerpt, code.globals, {}, always=True)
        excerpt.rename(name)
        return excerpt.text(indent), also

    def _graph_class(self, module: torch.fx.GraphModule) -> str:
        name, (text, also) = self.page.claim("Graph"), self.graph_function(module.graph, "forward", 4)
        return self.page.add(name, f"class {name}({self.spell(nn.Module)}):\n{text}", also)


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("burnish.")


def _expression(excerpt: Excerpt) -> str:
    return f"({text})" if "\n" in (text := excerpt.text()) else text
