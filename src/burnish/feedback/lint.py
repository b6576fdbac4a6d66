"""What is wrong with Python source whether or not it runs: its syntax, and names that nothing defines."""

import ast
import builtins
import symtable
import warnings
from collections.abc import Iterator

from burnish.core.syntax import parse

_PREDEFINED = {*dir(builtins), "__file__", "__builtins__", "__annotations__", "__module__", "__qualname__"}


def lint(source: str) -> list[tuple[int | None, str]]:
    """Each fault with its line."""
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "program", "exec", dont_inherit=True)
            return sorted(_undefined(parse(source), symtable.symtable(source, "program", "exec")))
        except SyntaxError as error:
            return [(error.lineno, f"syntax error: {error.msg}")]
        except (ValueError, RecursionError, MemoryError) as error:
            return [(None, f"Python cannot read the file: {error}")]


def _undefined(tree: ast.Module, module: symtable.SymbolTable) -> Iterator[tuple[int, str]]:
    nodes, scopes = list(ast.walk(tree)), [module]
    if any(isinstance(node, ast.alias) and node.name == "*" for node in nodes):
        return
    for scope in scopes:
        scopes += scope.get_children()
    symbols = [
        (scope, s) for scope in scopes for s in scope.get_symbols() if scope is module or s.is_global()
    ]
    known = _PREDEFINED | {s.get_name() for _, s in symbols if s.is_assigned() or s.is_imported()}
    for scope, symbol in symbols:
        if (name := symbol.get_name()) not in known and symbol.is_referenced():
            known.add(name)
            lines = sorted(node.lineno for node in nodes if isinstance(node, ast.Name) and node.id == name)
            if lines:  # A mangled private name is spelled otherwise in the source.
                yield next((n for n in lines if n >= scope.get_lineno()), lines[0]), f"undefined name {name}"
