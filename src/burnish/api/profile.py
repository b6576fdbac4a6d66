"""Profiles one Program, or the reference."""

from pathlib import Path

from burnish.api.check import read_pair
from burnish.api.config import settings_from
from burnish.core.profile import Profile
from burnish.judge.profiling import take_profile
from burnish.problems.files import read_problem
from burnish.workers.machine import Crew, Machine


def profile(
    problem: Path,
    program: Path | None = None,
    *,
    device: str | None = None,
    precision: str | None = None,
    program_timeout: float | None = None,
) -> Profile:
    """`program` and `precision` are as for `check`."""
    reference, subject, usual = (
        read_pair(problem, program) if program else (read_problem(problem), None, "native")
    )
    chosen = {"device": device, "precision": precision or usual, "program_timeout": program_timeout}
    settings = settings_from({"judge": chosen}).judge
    with Machine(settings.device) as machine, Crew(machine) as crew:
        return take_profile(crew, reference, subject, settings)
