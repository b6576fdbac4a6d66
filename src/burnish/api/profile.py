"""Profiles one Program, or the reference."""

from pathlib import Path

from burnish.api.check import paired
from burnish.api.opening import Given
from burnish.core.profile import Profile
from burnish.judge.profiling import take_profile
from burnish.places.devices import nearby
from burnish.workers.machine import Crew


def profile(
    problem: str | Path,
    program: Path | None = None,
    *,
    given: Given = Given(),  # noqa: B008
    device: str | None = None,
    precision: str | None = None,
    program_timeout: float | None = None,
) -> Profile:
    """Of the first bucket. `program` and `precision` are as for `check`."""
    chosen = {"device": device, "precision": precision, "program_timeout": program_timeout}
    with paired(problem, program, given, chosen) as pair, Crew(nearby(pair.devices)) as crew:
        return take_profile(crew, pair.problem, pair.program, pair.settings)
