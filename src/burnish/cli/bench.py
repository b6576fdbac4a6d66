"""`burnish bench`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from burnish.cli.exits import Exit, report_bug
from burnish.cli.flags import Hints, Json, judge_flags, search_flags, split_commas, taking
from burnish.core.errors import UsageError

_FLAGS = {
    "llm.spec": "--llm",
    "llm.url": "--llm-url",
    "search.strategy": "--strategy",
    "search.rules": "--no-rules",
    "search.cache": "--no-cache",
    "feedback.docs": "--docs",
    "budget.max_queries": "--max-queries",
    "budget.max_cost": "--max-cost",
    "budget.max_time": "--max-time",
}


@taking(judge_flags, search_flags)
def bench(
    overrides: dict[str, Any],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Each *.py in it is a Problem.")],
    out: Annotated[
        Path | None,
        Option(
            "-o",
            metavar="OUT",
            help="Holds the Runs and the results. "
            "Default: runs/<FOLDER's name>, or with --programs runs/<DIR's name>-judged.",
        ),
    ] = None,
    programs: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Search for nothing, and judge the samples in this KernelBench run folder. "
            "FOLDER may then hold several levels.",
        ),
    ] = None,
    only: Annotated[
        str | None,
        Option(metavar="NAMES", help="Comma-separated stems or leading numbers, run in this order."),
    ] = None,
    repeats: Annotated[
        int | None,
        Option(metavar="N", help="Run the suite at N seeds, from --seed up. Three or more give intervals."),
    ] = None,
    compare: Annotated[
        list[str] | None,
        Option(
            metavar="VARIANT",
            help="A strategy, a config file, SECTION.KEY=VALUE, or several of these in quotes, "
            "maybe after 'NAME: '. All variants get one budget and one judge. Repeatable.",
        ),
    ] = None,
    max_total_cost: Annotated[
        float | None, Option(metavar="USD", help="Hard cap on the LLM cost of all Runs in OUT.")
    ] = None,
    hints: Hints = None,
    as_json: Json = False,
) -> Exit:
    """Optimize every Problem in a folder, or judge given Programs for them, and score the suite.

    With --compare or --repeats, compare variants over several seeds. The same command again resumes.
    """
    from burnish.api.config import settings_from
    from burnish.report.progress import Board
    from burnish.report.terminal import show
    from burnish.studies import tables
    from burnish.studies.bench import bench as run_bench
    from burnish.studies.comparison import tables as comparison_tables
    from burnish.studies.comparison.bench import compare as run_comparison
    from burnish.studies.comparison.variants import read_variants

    names = None if only is None else split_commas(only)
    if programs is not None:
        settings_from(overrides)
        flags = {
            "--hint": hints,
            "--max-total-cost": max_total_cost,
            "--repeats": repeats,
            "--compare": compare,
        }
        _refuse_search(overrides, flags)
        return _judge(folder, programs, out, overrides, names, as_json)
    out = out or Path("runs", folder.resolve().name)
    shared: dict[str, Any] = {"only": names, "hints": hints or (), "max_total_cost": max_total_cost}
    if compare or repeats is not None:
        variants, repeats = read_variants(compare or (), overrides), 1 if repeats is None else repeats
        with Board() as board:
            comparison = run_comparison(folder, out, variants, repeats=repeats, board=board, **shared)
        show(comparison, comparison_tables.terminal_view(comparison, out), as_json=as_json)
        return _exit(comparison.status, (run.traceback for run in comparison.runs))
    with Board() as board:
        results = run_bench(folder, out, settings_from(overrides), board=board, **shared)
    show(results, tables.terminal_view(results, out), as_json=as_json)
    return _exit(results.status, (row.traceback for row in results.problems))


def _judge(
    folder: Path,
    programs: Path,
    out: Path | None,
    overrides: dict[str, Any],
    only: list[str] | None,
    as_json: bool,
) -> Exit:
    from burnish.api.config import settings_from
    from burnish.report.progress import Board
    from burnish.report.terminal import show
    from burnish.studies.kernelbench.bench import bench_programs
    from burnish.studies.kernelbench.tables import terminal_view

    settings = settings_from(overrides, settings_from({"judge": {"baselines": ("eager",)}}))
    out = out or Path("runs", f"{programs.resolve().name}-judged")
    with Board() as board:
        results = bench_programs(
            folder, programs, out, settings.judge, seed=settings.search.seed, only=only, board=board
        )
    show(results, terminal_view(results, out), as_json=as_json)
    return _exit(results.status, (row.traceback for row in results.problems))


def _exit(status: str, tracebacks: Iterable[str | None]) -> Exit:
    if status == "crashed":
        return report_bug("".join(filter(None, tracebacks)))
    return Exit.DONE if status == "done" else Exit.RESUMABLE


def _refuse_search(overrides: dict[str, Any], flags: dict[str, Any]) -> None:
    keys = [f"{name}.{key}" for name, section in overrides.items() if name != "judge" for key in section]
    given = [flag for flag, value in flags.items() if value not in (None, [])]
    given += ["--llm-for" if key.startswith("roles.") else _FLAGS.get(key, key) for key in keys]
    if idle := [name for name in dict.fromkeys(given) if name != "search.seed"]:
        raise UsageError(
            f"--programs runs no search, so it has no use for {', '.join(idle)}. "
            "Leave out what the flags or the config file set for a search."
        )
