"""The source of Burnish's own functions, with all that they need, for a Program that must stand alone."""

import ast
import functools
import importlib
import inspect
from collections.abc import Iterable, Iterator
from typing import Any


def paste(functions: Iterable[Any]) -> list[str]:
    """Imports and definitions, each after those that it uses."""
    found: dict[str, None] = {}
    seen: set[tuple[str, str]] = set()
    for function in functions:
        found |= dict.fromkeys(_needs(function.__module__, function.__name__, seen))
    return list(found)


def _needs(module: str, name: str, seen: set[tuple[str, str]]) -> Iterator[str]:
    if (module, name) in seen or name not in _definitions(module):
        return
    seen.add((module, name))
    node, text = _definitions(module)[name]
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("burnish."):
        yield from _needs(node.module or "", name, seen)
        return
    for used in _globals_read(node):
        yield from _needs(module, used, seen)
    yield text


def _globals_read(definition: ast.stmt) -> list[str]:
    nodes = list(ast.walk(definition))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return [node.id for node in names if node.id not in own]


@functools.cache
def _definitions(module: str) -> dict[str, tuple[ast.stmt, str]]:
    source = inspect.getsource(importlib.import_module(module))
    lines = source.split("\n")
    found: dict[str, tuple[ast.stmt, str]] = {}
    for node in ast.parse(source).body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        text = "\n".join(lines[first - 1 : node.end_lineno])
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
            found |= {a.asname or a.name: (node, f"{start} {ast.unparse(a)}") for a in node.names}
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node, text
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            found[ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)] = node, text
    return found
