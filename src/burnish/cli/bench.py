"""`burnish bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from burnish.cli.exits import Exit, report_bug
from burnish.cli.flags import Hints, Json, judge_flags, search_flags, split_commas, taking


@taking(judge_flags, search_flags)
def bench(
    overrides: dict[str, Any],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Each *.py in it is a Problem.")],
    out: Annotated[
        Path | None,
        Option("-o", metavar="DIR", help="Holds the Runs and the results. Default: runs/<FOLDER's name>."),
    ] = None,
    only: Annotated[
        str | None,
        Option(metavar="NAMES", help="Comma-separated stems or leading numbers, run in this order."),
    ] = None,
    max_total_cost: Annotated[
        float | None, Option(metavar="USD", help="Hard cap on the LLM cost of all Runs in DIR.")
    ] = None,
    hints: Hints = None,
    as_json: Json = False,
) -> Exit:
    """Optimize every Problem in a folder, and score the suite.

    The same command again resumes.
    """
    from burnish.api.config import settings_from
    from burnish.report.progress import Board
    from burnish.report.terminal import show
    from burnish.studies.bench import bench as run_bench
    from burnish.studies.tables import terminal_view

    settings = settings_from(overrides)
    out = out or Path("runs", folder.resolve().name)
    names = None if only is None else split_commas(only)
    with Board() as board:
        results = run_bench(
            folder, out, settings, only=names, hints=hints or (), max_total_cost=max_total_cost, board=board
        )
    show(results, terminal_view(results, out), as_json=as_json)
    if results.status == "crashed":
        return report_bug("".join(row.traceback or "" for row in results.problems))
    return Exit.DONE if results.status == "done" else Exit.RESUMABLE
