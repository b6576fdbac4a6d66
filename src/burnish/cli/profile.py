"""`burnish profile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from burnish.cli.exits import Exit
from burnish.cli.flags import Json, ProblemSpec, given_flags, judge_overrides, profile_flags, taking

if TYPE_CHECKING:
    from burnish.api.opening import Given


@taking(given_flags, profile_flags)
def profile(
    overrides: dict[str, Any],
    given: "Given",
    problem: ProblemSpec,
    program: Annotated[
        Path | None,
        Argument(metavar="PROGRAM", help="A file with ModelNew, or a Run's folder. Default: the reference."),
    ] = None,
    as_json: Json = False,
) -> Exit:
    """Show where one call's time goes, and how far that is from the roofline."""
    from burnish.api.profile import profile as take_profile
    from burnish.report.profile import profile_view
    from burnish.report.progress import spinner
    from burnish.report.terminal import show

    judge = judge_overrides(overrides)
    with spinner(f"profiling {program or problem}"):
        found = take_profile(problem, program, given=given, **judge)
    show(found, profile_view(found), as_json=as_json)
    return Exit.DONE if found.status == "correct" else Exit.NOT_CORRECT
