"""Judges Programs on whatever devices the settings name: one, all of this host's GPUs, or a cluster.

    with devices_for(settings) as devices, opened(path, Given(), devices) as problem:
        verdicts = verdicts_for(devices, problem, settings, programs, final=True)

Call `verdicts_for` from up to `devices.width` threads, one Problem each, to keep every device busy.
`devices.environment` says what they are, and `devices.interrupt()` makes every call raise `Stopped`.
For anything else that needs the device, such as a Problem's Facts, there is `places.devices.at_station`.
"""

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
from burnish.places.devices import Devices, at_station, devices_for
from burnish.problems.cuda import as_program
from burnish.problems.files import read_program
from burnish.runs.run import Run, read_model, read_problem, read_result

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
    cluster: str | None = None,
) -> Verdict:
    """Checks and times `program`, a file that defines `ModelNew` or a Run's folder, against `problem`.

    `problem` is as on the command line, where a Run's folder stands for its own Problem. `weights` names
    another checkpoint. `precision` defaults to the Run's, or to "native" for a file. `protocol` may be
    "pike" or "kernelbench", for that paper's looser check; a Run's own is not inherited. `cluster` is the
    address of a Dask scheduler. A bad Program gives a Verdict; a bad Problem, setting or machine raises a
    `BurnishError`.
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
        cluster=cluster,
    )


def check_given(problem: Place, program: Place, given: Given, **chosen: Any) -> Verdict:
    with paired(problem, Path(program), given, {"baselines": ("eager",), **chosen}) as pair:
        assert pair.program is not None
        return verdicts_for(pair.devices, pair.problem, pair.settings, [pair.program], final=True)[0]


def verdicts_for(
    devices: Devices, problem: Problem, settings: JudgeSettings, programs: Sequence[Program], final: bool
) -> list[Verdict]:
    """One for each Program, over all buckets. The Programs and their baselines share one card."""
    found = {
        bucket.label: at_station(
            devices, problem.only(bucket), settings, lambda station: station.judge(programs, final)
        )
        for bucket in problem.buckets
    }
    return [Verdict.over({label: each[i] for label, each in found.items()}) for i in range(len(programs))]


@dataclasses.dataclass(frozen=True)
class Pair:
    problem: Problem
    program: Program | None
    settings: JudgeSettings
    devices: Devices


@contextlib.contextmanager
def paired(problem: Place, program: Path | None, given: Given, chosen: dict[str, Any]) -> Iterator[Pair]:
    """A Run's folder brings its precision, its seed, and the inputs and weights that are not given."""
    source, like, seed = None, None, None
    if program and program.is_dir():
        source, result = read_model(program), read_result(program)
        like, seed = read_problem(program) if Run.exists(program) else None, result.seed
        chosen = {**chosen, "precision": chosen.get("precision") or result.precision}
    settings = settings_from({"judge": {key: x for key, x in chosen.items() if x is not None}}).judge
    with devices_for(settings, just_one=True) as devices, opened(problem, given, devices, like) as reference:
        if program and source is None:
            is_kernel = reference.kind == "cuda" and program.suffix in (".cu", ".toml")
            source = as_program(reference, program) if is_kernel else read_program(program)
        subject = Program(source, label=program.absolute().name) if program and source is not None else None
        reference = dataclasses.replace(reference, seed=reference.seed if seed is None else seed)
        yield Pair(reference, subject, settings, devices)
