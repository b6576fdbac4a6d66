"""The source of Burnish's own functions, with all that they need, for a Program that must stand alone."""

import ast
import functools
import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

from burnish.core.syntax import parse


def paste(functions: Iterable[Any]) -> list[str]:
    """Imports and definitions, each after those that it uses."""
    return paste_named((function.__module__, function.__name__) for function in functions)


def paste_named(names: Iterable[tuple[str, str]]) -> list[str]:
    """By module and name. It imports none of them, so it serves the driver, which has no torch."""
    found: dict[str, None] = {}
    seen: set[tuple[str, str]] = set()
    for module, name in names:
        found |= dict.fromkeys(_needs(module, name, seen))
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


@functools.cache
def _globals_read(definition: ast.stmt) -> tuple[str, ...]:
    nodes = list(ast.walk(definition))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return tuple(dict.fromkeys(node.id for node in names if node.id not in own))


@functools.cache
def _definitions(module: str) -> dict[str, tuple[ast.stmt, str]]:
    spec: Any = importlib.util.find_spec(module)
    source = spec.loader.get_source(module)
    lines = source.split("\n")
    found: dict[str, tuple[ast.stmt, str]] = {}
    for node in parse(source).body:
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
