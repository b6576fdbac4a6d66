"""Judges one Program."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.api.config import settings_from
from burnish.api.opening import Given, opened
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.judge.judge import Judge
from burnish.problems.cuda import as_program
from burnish.problems.files import read_program
from burnish.runs.run import Run, read_model, read_problem, read_result
from burnish.workers.machine import Crew, Machine

Place = str | os.PathLike[str]


def check(
    problem: Place,
    program: Place,
    *,
    device: str | None = None,
    precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    protocol: str | None = None,
    baselines: Sequence[str] = ("eager",),
    program_timeout: float | None = None,
    weights: Place | None = None,
) -> Verdict:
    """Checks and times `program`, a file that defines `ModelNew` or a Run's folder, against `problem`.

    `problem` is as on the command line, where a Run's folder stands for its own Problem. `weights` names
    another checkpoint. `precision` defaults to the Run's, or to "native" for a file. `protocol` may be
    "pike" or "kernelbench", for that paper's looser check; a Run's own is not inherited. A bad Program gives
    a Verdict; a bad Problem, setting or machine raises a `BurnishError`.
    """
    return check_given(
        problem,
        program,
        Given(weights=None if weights is None else Path(weights)),
        device=device,
        precision=precision,
        atol=atol,
        rtol=rtol,
        protocol=protocol,
        baselines=baselines,
        program_timeout=program_timeout,
    )


def check_given(problem: Place, program: Place, given: Given, **chosen: Any) -> Verdict:
    verdicts = {}
    with paired(problem, Path(program), given, {"baselines": ("eager",), **chosen}) as pair:
        assert pair.program is not None
        for bucket in pair.problem.buckets:
            with Crew(pair.machine) as crew, Judge(crew, pair.problem.only(bucket), pair.settings) as judge:
                (verdicts[bucket.label],) = judge.judge([pair.program], final=True)
    return Verdict.over(verdicts)


@dataclasses.dataclass(frozen=True)
class Pair:
    problem: Problem
    program: Program | None
    settings: JudgeSettings
    machine: Machine


@contextlib.contextmanager
def paired(problem: Place, program: Path | None, given: Given, chosen: dict[str, Any]) -> Iterator[Pair]:
    """A Run's folder brings its precision, its seed, and the inputs and weights that are not given."""
    source, like, seed = None, None, None
    if program and program.is_dir():
        source, result = read_model(program), read_result(program)
        like, seed = read_problem(program) if Run.exists(program) else None, result.seed
        chosen = {**chosen, "precision": chosen.get("precision") or result.precision}
    settings = settings_from({"judge": {key: x for key, x in chosen.items() if x is not None}}).judge
    with Machine(settings.device) as machine, opened(problem, given, machine, like) as reference:
        if program and source is None:
            is_kernel = reference.kind == "cuda" and program.suffix in (".cu", ".toml")
            source = as_program(reference, program) if is_kernel else read_program(program)
        subject = Program(source, label=program.absolute().name) if program and source is not None else None
        reference = dataclasses.replace(reference, seed=reference.seed if seed is None else seed)
        yield Pair(reference, subject, settings, machine)
