"""Reads the loops of a Triton function from its syntax tree."""

import ast

from burnish.feedback.loops import Nest, counting

_WORK = {
    "load": "global load",
    "store": "global store",
    "dot": "dot",
    "dot_scaled": "dot",
    "debug_barrier": "barrier",
    **dict.fromkeys(("sum", "max", "min", "argmax", "argmin", "reduce", "cumsum"), "reduction"),
}


def triton_nest(function: ast.FunctionDef) -> Nest:
    nest = Nest(f"Triton function {function.name}", function.lineno)
    for statement in function.body:
        _read(statement, nest)
    return nest


def _read(node: ast.AST, nest: Nest) -> None:
    match node:
        case ast.For() | ast.While():
            nest.loops.append(loop := Nest(_title(node), node.lineno))
            nest = loop
        case ast.Call(ast.Attribute(attr=name)) if work := _WORK.get(name):
            nest.work[work] += 1
        case ast.Call(ast.Attribute(attr=name)) if name.startswith("atomic_"):
            nest.work["atomic"] += 1
    for child in ast.iter_child_nodes(node):
        _read(child, nest)


def _title(loop: ast.For | ast.While) -> str:
    if isinstance(loop, ast.While):
        return f"while {ast.unparse(loop.test)}"
    variable, call = ast.unparse(loop.target), loop.iter
    if not (
        isinstance(call, ast.Call) and ast.unparse(call.func).endswith("range") and 1 <= len(call.args) <= 3
    ):
        return f"{variable} over {ast.unparse(call)}"
    given = [ast.unparse(argument) for argument in call.args]
    start, stop, step = ["0", *given, "1"] if len(given) == 1 else [*given, "1"][:3]
    unrolled = ["fully unrolled"] * ast.unparse(call.func).endswith("static_range")
    return ", ".join([counting(variable, start, stop, step, {}), *unrolled, *map(ast.unparse, call.keywords)])
