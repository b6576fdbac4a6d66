"""Puts agents' modules into a Program of the rules, each under names of its own."""

from collections.abc import Mapping

from burnish.graph.linking import avoid_clashes, rename, split_future
from burnish.graph.sections import SUPPORT, title


def grafted(program: str, modules: Mapping[str, str]) -> str:
    """`modules` gives the source of a Program by the name that `program` knows its `ModelNew` by."""
    for name, source in modules.items():
        future, source = split_future(rename(source, {"ModelNew": name}))
        head, _, tail = program.rpartition(SUPPORT)
        section = f"{title(f'{name}, written by an agent')}\n\n{avoid_clashes(source, program).strip()}"
        program = f"{future * (future not in head)}{head}{section}\n\n\n{SUPPORT}{tail}"
    return program
