"""`burnish optimize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from burnish.cli.exits import EXIT_FOR_RUN, Exit
from burnish.cli.flags import (
    Hints,
    Json,
    ProblemSpec,
    StartFrom,
    given_flags,
    judge_flags,
    search_flags,
    taking,
)

if TYPE_CHECKING:
    from burnish.api.opening import Given


@taking(given_flags, judge_flags, search_flags)
def optimize(
    overrides: dict[str, Any],
    given: "Given",
    problem: ProblemSpec,
    out: Annotated[
        Path | None, Option("-o", metavar="RUN", help="The Run's folder. Default: runs/<PROBLEM's name>.")
    ] = None,
    start_from: StartFrom = None,
    hints: Hints = None,
    as_json: Json = False,
) -> Exit:
    """Find a faster Program for a model, and check it."""
    from burnish.api.additions import Additions
    from burnish.api.config import settings_from
    from burnish.api.opening import run_name
    from burnish.api.optimize import optimize as optimize_problem
    from burnish.report.progress import Board
    from burnish.report.summary import summary
    from burnish.report.terminal import show

    settings = settings_from(overrides)
    name = run_name(problem)
    out = out or Path("runs", name)
    additions = Additions(tuple(hints or ()), start_from)
    with Board() as board:
        result = optimize_problem(
            problem, out, settings, given=given, additions=additions, progress=board.line(name)
        )
    show(result, summary(result, out), as_json=as_json)
    return EXIT_FOR_RUN[result.status]
