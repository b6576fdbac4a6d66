"""Lets separately written sources share one file, by renaming the globals that would clash."""

import ast
import re
from collections.abc import Iterator, Mapping

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def avoid_clashes(source: str, others: str) -> str:
    """Renames each global of `source` that `others` binds to something else."""
    ours, theirs = _bindings(ast.parse(source)), _bindings(ast.parse(others))
    clashes = [
        name for name, what in ours.items() if name in theirs and (what is None or what != theirs[name])
    ]
    return rename(source, {name: unused_name(name, source + others) for name in clashes})


def unused_name(wanted: str, text: str) -> str:
    while re.search(rf"\b{wanted}\b", text):
        wanted += "_"
    return wanted


def split_future(source: str) -> tuple[str, str]:
    """Separates `from __future__` imports, which may only stand at the top of a file."""
    lines, future = source.split("\n"), []
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            future.append(ast.unparse(node) + "\n")
            del lines[node.lineno - 1 : node.end_lineno]
    return "".join(future), "\n".join(lines)


def rename(source: str, names: Mapping[str, str]) -> str:
    """Renames globals in the text itself, so that comments and layout survive."""
    lines = [line.encode() for line in source.split("\n")]
    edits = set(_edits(ast.parse(source), dict(names), dict(names), lines))
    for line, start, end, text in sorted(edits, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + text.encode() + lines[line - 1][end:]
    return "\n".join(line.decode() for line in lines)


def _edits(
    scope: ast.AST, visible: dict[str, str], inherited: dict[str, str], lines: list[bytes]
) -> Iterator[tuple[int, int, int, str]]:
    """`visible` holds in this scope. `inherited` holds in those inside it, which skip a class's names."""

    def find(node: ast.stmt | ast.expr, name: str) -> Iterator[tuple[int, int, int, str]]:
        pattern = re.compile(rb"\b" + re.escape(name.encode()) + rb"\b")
        if name in visible and (match := pattern.search(lines[node.lineno - 1], node.col_offset)):
            yield node.lineno, match.start(), match.end(), visible[name]

    for node in _own_nodes(scope):
        if isinstance(node, ast.Name):
            yield from find(node, node.id)
        elif isinstance(node, ast.Global):
            for name in node.names:
                yield from find(node, name)
        elif isinstance(node, ast.alias) and (bound := node.asname or node.name) in visible:
            yield node.lineno, node.col_offset, node.end_col_offset or 0, f"{node.name} as {visible[bound]}"
        elif isinstance(node, _DEFINITIONS):
            yield from find(node, node.name)
        if _is_scope(node):
            inner = {old: new for old, new in inherited.items() if old not in _bindings(node)}
            yield from _edits(node, inner, inherited if isinstance(node, ast.ClassDef) else inner, lines)


def _bindings(scope: ast.AST) -> dict[str, str | None]:
    """The names that a scope binds. An import also says what it binds the name to."""
    found: dict[str, str | None] = {}
    declared: set[str] = set()
    if isinstance(scope, _FUNCTIONS):
        found = {node.arg: None for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)}
    for node in _own_nodes(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] = None
        elif isinstance(node, _DEFINITIONS):
            found[node.name] = None
        elif isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                found[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            found |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Global):
            declared.update(node.names)
    return {name: what for name, what in found.items() if name not in declared}


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Of a nested function or class, that includes its decorators, defaults and bases, but not its body."""
    pending = _inside(scope)
    while pending:
        yield (node := pending.pop())
        inner = _inside(node) if _is_scope(node) else []
        pending += [child for child in ast.iter_child_nodes(node) if not any(child is x for x in inner)]


def _inside(scope: ast.AST) -> list[ast.AST]:
    if isinstance(scope, ast.Lambda):
        return [scope.body]
    return list(scope.body) if isinstance(scope, _DEFINITIONS) else list(ast.iter_child_nodes(scope))


def _is_scope(node: ast.AST) -> bool:
    return isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef))
