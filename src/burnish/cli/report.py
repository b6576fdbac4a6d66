"""`burnish report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument

from burnish.cli.exits import Exit
from burnish.cli.flags import Json


@dataclass(frozen=True)
class Written:
    report: str
    """The page's path."""


def report(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a Run, a bench or a study.")],
    as_json: Json = False,
) -> Exit:
    """Write RUN/report.html.

    It needs no GPU and changes nothing else, so the Run may be unfinished, or still going.
    """
    from burnish.report.terminal import literal, show
    from burnish.studies.report import write_any_report

    path = write_any_report(run)
    show(Written(str(path)), [literal(f"Wrote {path}.")], as_json=as_json)
    return Exit.DONE
