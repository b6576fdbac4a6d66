"""`burnish optimize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from burnish.cli.exits import EXIT_FOR_RUN, Exit
from burnish.cli.flags import Json, judge_flags, search_flags, taking


@taking(judge_flags, search_flags)
def optimize(
    overrides: dict[str, Any],
    problem: Annotated[
        Path, Argument(metavar="PROBLEM", help="A Python file with Model, get_inputs and get_init_inputs.")
    ],
    out: Annotated[
        Path | None, Option("-o", metavar="RUN", help="The Run's folder. Default: runs/<PROBLEM's stem>.")
    ] = None,
    as_json: Json = False,
) -> Exit:
    """Find a faster Program for a model, and check it."""
    from burnish.api.config import settings_from
    from burnish.api.optimize import optimize as optimize_file
    from burnish.report.progress import Board
    from burnish.report.summary import summary
    from burnish.report.terminal import show

    settings = settings_from(overrides)
    out = out or Path("runs", problem.stem)
    with Board() as board:
        result = optimize_file(problem, out, settings, progress=board.line(problem.stem))
    show(result, summary(result, out), as_json=as_json)
    return EXIT_FOR_RUN[result.status]
