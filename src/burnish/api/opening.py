"""Turns what the user names as PROBLEM, with the inputs and weights that they give, into a Problem."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from burnish.core.problem import Problem
from burnish.problems.files import read_problem
from burnish.workers.machine import Machine


@dataclass(frozen=True)
class Given:
    """`--input`, `--dim`, `--examples` and `--weights`, as typed."""

    inputs: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    examples: Path | None = None
    weights: Path | None = None


@contextlib.contextmanager
def opened(
    spec: str | os.PathLike[str], given: Given, machine: Machine, like: Problem | None = None
) -> Iterator[Problem]:
    """The Problem's tensor files last until the block ends. `like` is that of a Run being verified again."""
    yield read_problem(Path(spec))


def run_name(spec: str | os.PathLike[str]) -> str:
    """The default name of a Run's folder."""
    return Path(spec).stem
