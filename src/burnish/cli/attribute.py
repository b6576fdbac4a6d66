"""`burnish attribute`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from burnish.cli.exits import Exit
from burnish.cli.flags import Json, Runs, llm_flags, place_flags, taking


def _design_flags(
    samples: Annotated[
        int | None, Option(metavar="K", help="Children for each Program and subset of channels. Default: 5.")
    ] = None,
    programs: Annotated[
        int | None, Option(metavar="N", help="Study so many Programs, from every generation. Default: all.")
    ] = None,
    transfer: Annotated[
        str | None,
        Option(metavar="SPEC", help="Another model, which is given the stored plans to code from."),
    ] = None,
) -> dict[str, Any]:
    return {"attribute.samples": samples, "attribute.programs": programs, "roles.recipient.spec": transfer}


def _check_config(tables: dict[str, Any]) -> None:
    from burnish.studies.attribution.settings import checked

    checked(tables)


@taking(_design_flags, llm_flags, place_flags, check=_check_config)
def attribute(
    overrides: dict[str, Any],
    runs: Runs,
    out: Annotated[
        Path | None,
        Option(
            "-o", metavar="DIR", help="Holds the study. Default: runs/attribution-<the first RUN's name>."
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Run the tools and state the queries and their cost, but ask none.")
    ] = False,
    as_json: Json = False,
) -> Exit:
    """Measure which feedback helped the agents of finished Runs, and write a feedback policy.

    Without --llm, the first Run's models answer. The budget is 300 queries unless it is given.
    The same command again resumes.
    """
    from burnish.report.progress import Board
    from burnish.report.terminal import show
    from burnish.studies.attribution.study import attribute as study_runs
    from burnish.studies.attribution.views import study_view

    out = out or Path("runs", f"attribution-{runs[0].resolve().name}")
    with Board() as board:
        study = study_runs(runs, out, overrides, dry_run=dry_run, board=board)
    show(study, study_view(study, out), as_json=as_json)
    return Exit.DONE if study.status in ("done", "quoted") else Exit.RESUMABLE
