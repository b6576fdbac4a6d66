"""Judges one Program."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from burnish.api.config import settings_from
from burnish.core.program import Program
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
    reference, path = read_problem(Path(problem)), Path(program)
    if path.is_dir():
        source, result = read_model(path), read_result(path)
        reference, precision = dataclasses.replace(reference, seed=result.seed), precision or result.precision
    else:
        source = read_source(path, "program")
    chosen = {
        "device": device,
        "precision": precision or "native",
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
        return judge.judge([Program(source, label=path.name)], final=True)[0]
