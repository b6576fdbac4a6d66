"""A bench's results as tables, for the terminal and in Markdown."""

import re
from collections.abc import Sequence
from pathlib import Path

from burnish.core.settings import JudgeSettings, Settings
from burnish.report import units
from burnish.report.terminal import View, literal, table
from burnish.studies.results import Results, Row, RowStatus
from burnish.studies.scores import FAST_P

Grid = tuple[list[str], list[list[str]]]

ON_FAILURES = (
    "A failure, which is any problem without a checked speedup over that baseline, "
    "counts as 1 in the geomean and the mean."
)
ON_GAINS = (
    "Each gain is over the Program with only the groups to its left; the first is over eager. "
    "A dash counts as 1 in the geomean: the group was not used, or its gain is inside the next one."
)
ON_FLOORS = (
    "The floor is the least time that the device's measured peaks allow for the reference's operations, "
    "its bytes or one launch, and the bound is which of these sets it. The distance is the time over the "
    "floor; it is below 1 where a Program does less work than the reference."
)
FLOOR = ("floor", "bound", "distance")
DETAILS = ("relative error", "peak memory", "eager's peak memory", "needs Inductor", "search", "applied")
CLOSING = {
    "done": "",
    "crashed": " The same command tries the crashed problems again.",
    "stopped": " The bench is unfinished; the same command goes on.",
    "waiting": " Some Runs are waiting; once they have what they need, the same command goes on.",
}


def outcome(row: Row) -> str:
    """One line for a problem that has just ended."""
    if row.status not in ("improved", "unchanged") or not row.speedup:
        return f"{row.status}: {row.reason}"
    ratios = ", ".join(f"{units.times(row.ratio_over(name))} {name}" for name in row.speedup)
    return f"{row.status} in {units.duration(row.elapsed_s)}: {ratios}"


def terminal_view(results: Results, out: Path) -> View:
    header = ["problem", "status", "time", *(f"over {name}" for name in results.scores), "distance"]
    rows = [
        [row.problem, row.status, units.milliseconds(row.time_ms)]
        + [units.times(row.ratio_over(name)) for name in results.scores]
        + [units.times(row.distance)]
        for row in results.problems
    ]
    reasons = [literal(f"{row.problem}: {row.reason}") for row in unscored(results)]
    score_header, score_rows = scores(results)
    return [
        table(header, rows, right=range(2, len(header))),
        *([literal(""), *reasons] if reasons else []),
        literal(""),
        table(score_header, score_rows, right=range(1, len(score_header))),
        literal(f"\n{conditions(results)}"),
        literal(
            f"The details are in {out / 'report.html'}, results.md and results.json.{CLOSING[results.status]}"
        ),
    ]


def markdown(results: Results) -> str:
    blocks = [
        "# Bench results",
        escaped(conditions(results)),
        "## Scores",
        ON_FAILURES,
        markdown_table(*scores(results)),
        "## Problems",
        "Speedups are given with their 95% intervals.",
        markdown_table(*_details(results)),
    ]
    if (ranked := distances(results))[1]:
        blocks += ["## Furthest from the floor first", ON_FLOORS, markdown_table(*ranked)]
    if results.gains:
        blocks += [
            "## What each group of steps gave",
            ON_GAINS,
            markdown_table(*gains(results)),
        ]
    if rows := unscored(results):
        reasons = ((x, shared_reason(x.status, x.reason, results.settings)) for x in rows)
        lines = (f"- {escaped(f'{row.problem} ({row.status}): {reason}')}" for row, reason in reasons)
        blocks += ["## Without a result", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def unscored(results: Results) -> list[Row]:
    return [row for row in results.problems if row.ratio_over("eager") is None and row.status != "pending"]


def shared_reason(status: RowStatus, reason: str, settings: Settings) -> str:
    """For a page or for Markdown, which are passed around."""
    is_withheld = settings.reaches_out and status in ("stopped", "error", "crashed")
    return "The JSON file beside this one says why." if is_withheld else reason


def conditions(results: Results) -> str:
    environments = [row.environment for row in results.problems if row.environment] or [results.environment]
    hardware = " and ".join(dict.fromkeys(map(units.hardware, environments)))
    effort = units.spending(results.queries, results.cost_usd) or "no LLM queries"
    count = units.counted(len(results.problems), "problem")
    return f"{count} on {hardware}; {check_in_force(results.settings.judge)}; {effort}."


def check_in_force(judge: JudgeSettings) -> str:
    check = f"precision {judge.precision}"
    if judge.protocol != "contract":
        check += f", checked by the {judge.protocol} protocol in place of the accuracy contract"
    return check


def scores(results: Results) -> Grid:
    found = results.scores.values()
    return ["score", *(f"over {name}" for name in results.scores)], [
        ["geomean", *(f"{score.geomean:.3f}x" for score in found)],
        ["failures", *(f"{score.failures} of {score.problems}" for score in found)],
        ["mean", *(units.times(score.mean) for score in found)],
        ["minimum", *(units.times(score.minimum) for score in found)],
        ["success rate", *(f"{score.success_rate:.0%}" for score in found)],
        *([f"fast_{p}", *(f"{score.fast_p[str(p)]:.0%}" for score in found)] for p in FAST_P),
    ]


def _details(results: Results) -> Grid:
    header = ["problem", "status", "time", *(f"over {name}" for name in results.scores)]
    return [*header, *FLOOR, *DETAILS], [
        [
            row.problem,
            row.status,
            units.milliseconds(row.time_ms),
            *(speedup_cell(row, name) for name in results.scores),
            *floor_cells(row),
            *detail_cells(row),
        ]
        for row in results.problems
    ]


def floor_cells(row: Row) -> list[str]:
    return [units.milliseconds(row.floor_ms), row.bound or units.MISSING, units.times(row.distance)]


def distances(results: Results) -> Grid:
    """Of the problems that have a floor, the furthest from it first."""
    ranked = sorted((row for row in results.problems if row.distance), key=lambda row: -(row.distance or 0))
    return ["problem", "time", *FLOOR], [
        [row.problem, units.milliseconds(row.time_ms), *floor_cells(row)] for row in ranked
    ]


def detail_cells(row: Row) -> list[str]:
    return [
        units.scientific(row.relative_error),
        units.size(row.peak_memory_bytes),
        units.size(row.eager_peak_memory_bytes),
        "yes" if row.needs_compiler else "no" if row.origin else units.MISSING,
        units.duration(row.elapsed_s) if row.elapsed_s else units.MISSING,
        "; ".join(row.applied) or units.MISSING,
    ]


def gains(results: Results) -> Grid:
    rows = [
        [row.problem, *(units.times(row.gain_from(group)) for group in results.gains)]
        for row in results.problems
        if row.contributions
    ]
    return ["problem", *results.gains], [*rows, ["geomean", *map(units.times, results.gains.values())]]


def speedup_cell(row: Row, baseline: str) -> str:
    ratio, measured = row.ratio_over(baseline), (row.speedup or {}).get(baseline)
    if measured and measured.ratio == ratio:
        return f"{units.times(ratio)} ({units.interval(measured)})"
    return units.times(ratio)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(escaped, cells))} |" for cells in lines)


def escaped(text: str) -> str:
    return re.sub(r"([\\|*<\[])", r"\\\1", " ".join(text.split()))
