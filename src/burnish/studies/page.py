"""A suite's page."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from burnish.core.verdict import Ratio
from burnish.report import units
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section, render_page
from burnish.studies import tables
from burnish.studies.page_file import link_below, write_page
from burnish.studies.results import Results, Row

_ROWS_A_CHART = 50


def write_suite_page(out: Path, results: Results, title: str | None = None) -> None:
    opening = [blocks.paragraph(tables.conditions(results) + tables.CLOSING[results.status]), _tiles(results)]
    sections = [_speedups(results), _scores(results), _gains(results), _problems(out, results)]
    page = render_page(
        title or out.resolve().name,
        opening,
        [_unscored(out, results), *sections],
        kind="Burnish bench",
        status="" if results.status == "done" else results.status,
    )
    write_page(out, page)


def speedup_chart(baseline: str, ratios: Sequence[tuple[str, Ratio]]) -> Markup:
    """Fastest first. Of a long suite, only the two ends."""
    ranked = sorted(ratios, key=lambda item: -item[1].ratio)
    half, is_cut = _ROWS_A_CHART // 2, len(ranked) > _ROWS_A_CHART
    estimates = [
        charts.Estimate(name, x.ratio, x.low, x.high, tone="accent" if x.is_win else "muted")
        for name, x in (ranked[:half] + ranked[-half:] if is_cut else ranked)
    ]
    chart = charts.intervals(f"Speedup over {baseline}", estimates, f"speedup over {baseline}")
    return blocks.titled(f"Over {baseline}" + f": the {half} fastest and the {half} slowest" * is_cut, chart)


def charts_section(title: str, drawn: Sequence[Markup]) -> Section | None:
    if not any(drawn):
        return None
    remark = "Each line is a 95% interval. A grey dot is not faster than that baseline by more than noise."
    return Section("speedups", title, [blocks.note(remark), blocks.beside(*drawn)])


def number_table(grid: tables.Grid) -> Markup:
    """For a grid with names in its first column, and figures in the others."""
    header, rows = grid
    cells = [[name, *map(stacked, figures)] for name, *figures in rows]
    return blocks.table(header, cells, right=range(1, len(header)))


def stacked(cell: str) -> str:
    """An interval goes below its figure, so that a phone has room for several columns."""
    figure, bracket, interval = cell.partition(" (")
    return Markup('{}<br><span class="note">({}</span>').format(figure, interval) if bracket else cell


def _tiles(results: Results) -> Markup:
    figures = [
        (f"Geomean over {name}", units.times(score.geomean), units.counted(score.failures, "failure"))
        for name, score in results.scores.items()
    ]
    improved = sum(row.status == "improved" for row in results.problems)
    return blocks.tiles([*figures, ("Improved", f"{improved} of {len(results.problems)}", "over eager")])


def _speedups(results: Results) -> Section | None:
    drawn = []
    for baseline in results.scores:
        found = ((row.problem, row.speedup_over(baseline)) for row in results.problems)
        drawn.append(speedup_chart(baseline, [(name, ratio) for name, ratio in found if ratio]))
    return charts_section("Speedups", drawn)


def _problems(out: Path, results: Results) -> Section:
    header = ["problem", *(f"over {name}" for name in results.scores), "time", *tables.FLOOR, "status"]
    rows = [
        [
            _name(out, row),
            *(tables.speedup_cell(row, name) for name in results.scores),
            units.milliseconds(row.time_ms),
            *tables.floor_cells(row),
            blocks.badge(row.status),
        ]
        for row in results.problems
    ]
    details = [[row.problem, *tables.detail_cells(row)[:-1]] for row in results.problems if row.origin]
    applied = [(row.problem, "; ".join(row.applied)) for row in results.problems if row.applied]
    ranked = tables.distances(results)
    floors = blocks.folded(
        "Furthest from the floor first", blocks.note(tables.ON_FLOORS), number_table(ranked)
    )
    return Section(
        "problems",
        "Problems",
        [
            number_table((header, rows)),
            *([floors] if ranked[1] else []),
            blocks.folded(
                "Errors, memory and search times", number_table((["problem", *tables.DETAILS[:-1]], details))
            ),
            blocks.folded("What was applied", blocks.facts(applied)),
        ],
    )


def _scores(results: Results) -> Section:
    remark = f"{tables.ON_FAILURES} fast_p is the share of all problems that are more than p times as fast."
    return Section(
        "scores", "Scores", [blocks.beside(number_table(tables.scores(results)), blocks.note(remark))]
    )


def _gains(results: Results) -> Section | None:
    if not results.gains:
        return None
    estimates = [charts.Estimate(group, gain) for group, gain in results.gains.items()]
    chart = charts.intervals("Gain of each group of steps", estimates, "geomean of the gain")
    table = [blocks.note(tables.ON_GAINS), number_table(tables.gains(results))]
    content = [chart, blocks.folded("For each problem", *table)] if chart else table
    return Section("gains", "What each group of steps gave", content)


def _unscored(out: Path, results: Results) -> Section | None:
    rows = [
        [_name(out, x), blocks.badge(x.status), tables.shared_reason(x.status, x.reason, results.settings)]
        for x in tables.unscored(results)
    ]
    table = blocks.table(["problem", "status", "reason"], rows)
    return Section("unscored", "Without a result", [table]) if rows else None


def _name(out: Path, row: Row) -> str:
    return link_below(out, out / row.problem, row.problem)
