"""Judges one Program."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from burnish.api.config import settings_from
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import Precision
from burnish.core.verdict import Verdict
from burnish.judge.judge import Judge
from burnish.problems.files import read_problem, read_source
from burnish.runs.run import read_model, read_result
from burnish.workers.machine import Crew, Machine


def check(
    problem: str | os.PathLike[str],
    program: str | os.PathLike[str],
    *,
    device: str | None = None,
    precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    baselines: Sequence[str] = ("eager",),
    program_timeout: float | None = None,
) -> Verdict:
    """Checks and times `program`, a file that defines `ModelNew` or a Run's folder, against `problem`.

    `precision` defaults to the Run's, or to "native" for a file. A bad Program gives a Verdict;
    a bad Problem, setting or machine raises a `BurnishError`.
    """
    reference, candidate, usual = read_pair(Path(problem), Path(program))
    chosen = {
        "device": device,
        "precision": precision or usual,
        "atol": atol,
        "rtol": rtol,
        "baselines": baselines,
        "program_timeout": program_timeout,
    }
    settings = settings_from({"judge": chosen}).judge
    with (
        Machine(settings.device) as machine,
        Crew(machine) as crew,
        Judge(crew, reference, settings) as judge,
    ):
        return judge.judge([candidate], final=True)[0]


def read_pair(problem: Path, program: Path) -> tuple[Problem, Program, Precision]:
    """With the precision that applies if none is given. A Run's folder brings its own, and its seed."""
    reference = read_problem(problem)
    if not program.is_dir():
        return reference, Program(read_source(program, "program"), label=program.name), "native"
    best, result = Program(read_model(program), label=program.absolute().name), read_result(program)
    return dataclasses.replace(reference, seed=result.seed), best, result.precision
