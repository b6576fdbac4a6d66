"""`burnish resume`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from burnish.cli.exits import EXIT_FOR_RUN, Exit
from burnish.cli.flags import Hints, Json, StartFrom, judge_flags, search_flags, taking


@taking(judge_flags, search_flags)
def resume(
    overrides: dict[str, Any],
    run: Annotated[Path, Argument(metavar="RUN", help="The Run's folder.")],
    start_from: StartFrom = None,
    hints: Hints = None,
    as_json: Json = False,
) -> Exit:
    """Go on after a stop or a kill, or with a larger budget, a hint or a Program.

    A setting that is not given keeps the Run's value. The accuracy contract cannot change.
    """
    from burnish.api.additions import Additions
    from burnish.api.optimize import resume as resume_run
    from burnish.report.progress import Board
    from burnish.report.summary import summary
    from burnish.report.terminal import show

    additions = Additions(tuple(hints or ()), start_from)
    with Board() as board:
        result = resume_run(run, overrides, additions=additions, progress=board.line(run.absolute().name))
    show(result, summary(result, run), as_json=as_json)
    return EXIT_FOR_RUN[result.status]
