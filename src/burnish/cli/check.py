"""`burnish check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from burnish.cli.exits import Exit
from burnish.cli.flags import Json, ProblemSpec, given_flags, judge_flags, judge_overrides, taking

if TYPE_CHECKING:
    from burnish.api.opening import Given


@taking(given_flags, judge_flags)
def check(
    overrides: dict[str, Any],
    given: "Given",
    problem: ProblemSpec,
    program: Annotated[Path, Argument(metavar="PROGRAM", help="A file with ModelNew, or a Run's folder.")],
    as_json: Json = False,
) -> Exit:
    """Judge one Program, or a Run's best.

    A Run is held to its own precision, inputs and shapes unless others are given.
    """
    from burnish.api.check import check_given
    from burnish.report.progress import spinner
    from burnish.report.terminal import show
    from burnish.report.verdict import verdict_view

    judge = judge_overrides(overrides)
    with spinner(f"judging {program}"):
        verdict = check_given(problem, program, given, **judge)
    show(verdict, verdict_view(verdict), as_json=as_json)
    return Exit.DONE if verdict.correct else Exit.NOT_CORRECT
