"""A `model.py` is a row of titled sections. Those of several fast paths can be merged into one file."""

import ast
import re

from burnish.core.syntax import parse
from burnish.graph.linking import avoid_clashes, rename, unused_name

_OWN_TO_A_FAST_PATH = re.compile(r"(unpack|build|prepare|allocate|compute)(_.*)?")
_UNCHANGED = """\
class ModelNew(Model):
    import functools as _functools

    graph_memory, graph_memory_cap, reference_calls = 0, None, 0

    @_functools.wraps(Model.forward, ("__doc__",), ())
    def forward(self, *args, **kwargs):
        self.__dict__["reference_calls"] = self.reference_calls + 1
        return Model.forward(self, *args, **kwargs)

    def refresh(self):
        pass
"""


def title(text: str) -> str:
    return f"# {f' {text} ':-^78}"


SUPPORT, FAST_PATH, GUARDS = map(title, ("What fast paths are built with", "The fast path", "The guards"))


def giving_way(reference: str) -> str:
    """A Problem's file may hold an earlier `ModelNew`, which gives way to ours."""
    return rename(reference, {"ModelNew": unused_name("EarlierModel", reference)})


def unchanged(reference: str) -> str:
    """The reference as a Program, with the attributes that any other `model.py` has."""
    return f"{reference.rstrip()}\n\n\n{_UNCHANGED}"


def joining(source: str, earlier: str, suffix: str) -> str:
    """`source` as it can follow `earlier`: without what that defines alike, and with names of its own."""
    known, lines = {text for _, text in _statements(earlier)}, source.split("\n")
    names = {}
    for node, text in reversed(_statements(source)):
        name = getattr(node, "name", "")
        if _OWN_TO_A_FAST_PATH.fullmatch(name):
            names[name] = unused_name(f"{name.rstrip('_')}_{suffix}", source + earlier)
        elif text in known and not isinstance(node, ast.Expr):
            del lines[_first_line(node) - 1 : node.end_lineno]
    rest = re.sub(r"\n{4,}", "\n\n\n", "\n".join(lines)).strip()
    return avoid_clashes(rename(rest, names), earlier)


def combined(programs: dict[str, str]) -> str:
    """One Program with the fast paths of several, which are given by their buckets' labels.

    Only the first may be an agent's.
    """
    (_, whole), *others = programs.items()
    for number, (label, source) in enumerate(others, 2):
        head, _, guarding = whole.rpartition(GUARDS)
        own = source.rpartition(GUARDS)[0].rpartition(SUPPORT)[2].replace(FAST_PATH, "")
        section = f"{title(f'The fast path for {label}')}\n\n{joining(own, head, str(number))}"
        whole = f"{head}{section}\n\n\n{GUARDS}{guarding}"
    return whole


def _statements(source: str) -> list[tuple[ast.stmt, str]]:
    lines = source.split("\n")
    return [(node, "\n".join(lines[_first_line(node) - 1 : node.end_lineno])) for node in parse(source).body]


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
