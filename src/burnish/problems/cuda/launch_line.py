"""The comment in which a `.cu` file states its launch: `// launch: grid = rows, block = 256`."""

import ast
import re
from dataclasses import replace
from typing import Any

from burnish.core.plain import PlainError
from burnish.problems.cuda.arithmetic import parse
from burnish.problems.cuda.spec import Spec

_LINE = re.compile(r"^[ \t]*//+[ \t]*launch[ \t]*:(.*)$", re.MULTILINE | re.IGNORECASE)
_KEYS = ("grid", "block", "shared")


def launch_line(spec: Spec) -> str:
    grid, block = (x[0] if len(x) == 1 else f"({', '.join(x)})" for x in (spec.grid, spec.block))
    return f"// launch: grid = {grid}, block = {block}, shared = {spec.shared}"


def relaunched(spec: Spec, text: str, original: str) -> Spec:
    """`spec` with what the launch line of `text` states. The original's own prose may look like one."""
    prose = {line.strip() for line in _LINE.findall(original) if not _stated(line.strip())}
    lines = sorted({line.strip() for line in _LINE.findall(text)} - prose)
    if not lines:
        return spec
    if len(lines) > 1:
        raise PlainError(f"there are {len(lines)} different ones; keep one")
    if not (stated := _stated(lines[0])):
        raise PlainError(f"`{lines[0]}` must have the form `{launch_line(spec)}`")
    spec = replace(spec, **stated)
    spec.launch()
    return spec


def _stated(line: str) -> dict[str, Any] | None:
    call = parse(f"launch({line.rstrip(';.')})")
    if not isinstance(call, ast.Call) or call.args or any(word.arg not in _KEYS for word in call.keywords):
        return None
    return {
        str(word.arg): ast.unparse(word.value) if word.arg == "shared" else _extents(word.value)
        for word in call.keywords
    }


def _extents(node: ast.expr) -> tuple[str, ...]:
    match node:
        case ast.Tuple(items) | ast.List(items) | ast.Call(ast.Name("dim3"), items):
            return tuple(map(ast.unparse, items))
    return (ast.unparse(node),)
