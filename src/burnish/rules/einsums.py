"""An einsum as data, for the rewrites that change its operands."""

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import fx

from burnish.graph.graph import Graph, aten, is_call, value

Term = tuple[str, fx.Node]


@dataclass(frozen=True)
class Einsum:
    """Every dimension has a letter, and every letter one size: nothing broadcasts."""

    terms: tuple[Term, ...]
    result: str

    @property
    def sizes(self) -> dict[str, int]:
        return {i: n for term, node in self.terms for i, n in zip(term, value(node).shape, strict=True)}

    def add(self, graph: Graph, before: fx.Node) -> fx.Node:
        equation = ",".join(term for term, _ in self.terms) + f"->{self.result}"
        return graph.add(before, aten.einsum.default, equation, [node for _, node in self.terms])


def unused_letters(used: str) -> Iterator[str]:
    return (letter for letter in string.ascii_letters if letter not in used)


def read_einsum(node: Any) -> Einsum | None:
    if not is_call(node, aten.einsum):
        return None
    equation, operands = node.args[0].replace(" ", ""), node.args[1]
    if len(set(equation)) + 2 * sum(value(x).dim() for x in operands) > len(string.ascii_letters):
        return None
    left, arrow, result = equation.partition("->")
    if not arrow:
        result = "..." + "".join(sorted(i for i, n in Counter(left).items() if n == 1 and i.isalpha()))
    fresh = unused_letters(equation)
    written = list(zip(left.split(","), operands, strict=True))
    hidden = [value(x).dim() - len(term.replace("...", "")) for term, x in written]
    dots = "".join(next(fresh) for _ in range(max(hidden)))
    terms = [(t.replace("...", dots[len(dots) - n :]), x) for (t, x), n in zip(written, hidden, strict=True)]
    full = {i for term, x in terms for i, size in zip(term, value(x).shape, strict=True) if size != 1}

    def unbroadcast(term: str, x: fx.Node) -> Term:
        pairs = zip(term, value(x).shape, strict=True)
        return "".join(next(fresh) if size == 1 and i in full else i for i, size in pairs), x

    return Einsum(tuple(unbroadcast(*term) for term in terms), result.replace("...", dots))
