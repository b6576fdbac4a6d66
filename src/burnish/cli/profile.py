"""`burnish profile`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from burnish.cli.exits import Exit
from burnish.cli.flags import Device, Json, ProgramTimeout


def profile(
    problem: Annotated[Path, Argument(metavar="PROBLEM", help="The file with the reference Model.")],
    program: Annotated[
        Path | None,
        Argument(metavar="PROGRAM", help="A file with ModelNew, or a Run's folder. Default: the reference."),
    ] = None,
    device: Device = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="native|fp16|bf16",
            help="The accuracy contract, which sets the roofline too. Default: a Run's own, else native.",
        ),
    ] = None,
    program_timeout: ProgramTimeout = None,
    as_json: Json = False,
) -> Exit:
    """Show where one call's time goes, and how far that is from the roofline."""
    from burnish.api.config import read_overrides, settings_from
    from burnish.api.profile import profile as take_profile
    from burnish.report.profile import profile_view
    from burnish.report.progress import spinner
    from burnish.report.terminal import show

    flags = {"judge.device": device, "judge.precision": precision, "judge.program_timeout": program_timeout}
    overrides = read_overrides(None, (), flags)
    settings_from(overrides)  # Refuses a bad value in the same words as the other commands.
    with spinner(f"profiling {program or problem}"):
        found = take_profile(problem, program, **overrides.get("judge", {}))
    show(found, profile_view(found), as_json=as_json)
    return Exit.DONE if found.status == "correct" else Exit.NOT_CORRECT
