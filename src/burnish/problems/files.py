"""Reads Problems and Programs from disk. Runs none of their code."""

from pathlib import Path

from burnish.core.errors import ProblemError
from burnish.core.problem import Problem
from burnish.problems.neighbours.bundle import bundled
from burnish.problems.neighbours.text import read_source

__all__ = ["read_problem", "read_program", "read_source"]


def read_problem(path: Path) -> Problem:
    return Problem(name=path.stem, source=bundled(read_source(path, "problem"), path), made_from=path.name)


def read_program(path: Path) -> str:
    """With its neighbours. A syntax error is left for the judge, since a bad Program gets a Verdict."""
    source = read_source(path, "program")
    try:
        return bundled(source, path)
    except ProblemError:
        return source
