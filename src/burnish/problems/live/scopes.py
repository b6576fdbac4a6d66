"""Which names a statement takes from outside itself."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True)
class Read:
    name: str
    node: ast.Name | ast.Global
    function: Function | None
    """The outermost function whose body it lies in. With none, it is read as the statement runs."""


def outside_names(statement: ast.AST) -> list[Read]:
    reads = _reads(statement, frozenset(), frozenset(), None)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [read for read in reads if read.node not in targets]


def bound_names(node: ast.AST) -> Iterator[str]:
    """What `node` binds in the scope that it lies in."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
        yield name  # A definition, an exception handler or a pattern.
    if isinstance(node, _Comprehension):
        yield from (x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr))
    elif not isinstance(node, Function | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


def _reads(node: ast.AST, own: frozenset[str], outer: frozenset[str], at: Function | None) -> Iterator[Read]:
    """`own` is local here. `outer` is local in the scopes inside this one, which skip a class's names."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name) and node.id not in own:
        yield Read(node.id, node, at)
    elif isinstance(node, ast.Global):
        yield from (Read(name, node, at) for name in node.names)
    elif isinstance(node, Function):
        body: list[ast.AST] = [*node.body] if isinstance(node.body, list) else [node.body]
        names = {x.arg for x in ast.iter_child_nodes(node.args) if isinstance(x, ast.arg)}
        names |= {name for part in body for name in bound_names(part)}
        inner = (outer | names) - {n for x in ast.walk(node) if isinstance(x, ast.Global) for n in x.names}
        for part in body:
            children.remove(part)
            yield from _reads(part, inner, inner, at or node)
    elif isinstance(node, ast.ClassDef):
        so_far = outer
        for statement in node.body:
            children.remove(statement)
            reads = _reads(statement, so_far, outer, at)
            so_far |= set(bound_names(statement))
            yield from (x for x in reads if x.function is not at or not _is_stored(x.node))
    elif isinstance(node, _Comprehension):
        first, children = node.generators[0], [node.generators[0].iter]
        inner = outer | {name for loop in node.generators for name in bound_names(loop.target)}
        for part in (*first.ifs, *(x for x in ast.iter_child_nodes(node) if x is not first)):
            yield from _reads(part, inner, inner, at)
    for child in children:
        yield from _reads(child, own, outer, at)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
