"""A comparison's page."""

from pathlib import Path

from markupsafe import Markup

from burnish.report import units
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section, render_page
from burnish.studies.comparison import tables
from burnish.studies.comparison.charts import spend_charts
from burnish.studies.comparison.folder import suite_folder
from burnish.studies.comparison.results import Comparison, Entry, Estimate, Pair
from burnish.studies.folder import read_results
from burnish.studies.page import number_table, stacked, write_suite_page
from burnish.studies.page_file import link_below, write_page
from burnish.studies.tables import CLOSING

_TONES: dict[str, blocks.Tone] = {"faster": "good", "slower": "bad"}


def write_comparison_pages(out: Path, comparison: Comparison) -> None:
    """Its own, and that of each variant at each seed."""
    for variant in comparison.variants:
        for seed in comparison.seeds:
            if results := read_results(folder := suite_folder(out, variant.name, seed)):
                write_suite_page(folder, results, f"{variant.name}, seed {seed}")
    opening = [
        blocks.paragraph(tables.conditions(comparison) + CLOSING[comparison.status]),
        *(blocks.paragraph(blocks.toned(text, "warn")) for text in tables.caveats(comparison)),
        _tiles(comparison),
    ]
    sections = [
        _differences(comparison),
        _scores(comparison),
        _spend(comparison),
        _problems(comparison),
        _settings(comparison),
        _unscored(out, comparison),
        _runs(out, comparison),
    ]
    status = "" if comparison.status == "done" else comparison.status
    write_page(
        out, render_page(out.resolve().name, opening, sections, kind="Burnish comparison", status=status)
    )


def _tiles(comparison: Comparison) -> Markup:
    figures = []
    for variant in comparison.variants:
        if found := variant.geomean.get("eager"):
            interval = f"{found.low:.2f} to {found.high:.2f}" if found.low and found.high else ""
            figures.append((f"{variant.name} over eager", units.times(found.ratio), interval))
    return blocks.tiles(figures)


def _differences(comparison: Comparison) -> Section | None:
    header, rows = tables.pairs(comparison)
    if not rows:
        return None
    for row, pair in zip(rows, comparison.pairs, strict=True):
        row[1:] = stacked(row[1]), blocks.toned(row[2], _tone(pair))
    first = comparison.variants[0].name
    estimates = [_dot(x.variant, x.ratio, _tone(x)) for x in comparison.pairs if x.over == first]
    chart = charts.intervals(f"Each variant over {first}", estimates, "ratio")
    content = blocks.beside(blocks.table(header, rows, right=[1]), blocks.titled(f"Over {first}", chart))
    return Section("differences", "Differences", [blocks.note(tables.on_pairs(comparison)), content])


def _scores(comparison: Comparison) -> Section | None:
    if not comparison.counted_seeds:
        return None
    drawn = []
    for baseline in comparison.variants[0].geomean:
        estimates = [_dot(variant.name, variant.geomean[baseline]) for variant in comparison.variants]
        drawn.append(charts.intervals(f"Geomean over {baseline}", estimates, f"geomean over {baseline}"))
    content = [blocks.note(tables.ON_SCORES), number_table(tables.scores(comparison)), blocks.beside(*drawn)]
    return Section("scores", "Scores", content)


def _spend(comparison: Comparison) -> Section:
    content = [
        blocks.note("The means are over the Runs that count, and the totals over all that have begun."),
        number_table(tables.spending(comparison)),
    ]
    if any(variant.by_queries for variant in comparison.variants):
        content += [
            blocks.heading("At equal spend"),
            blocks.note(tables.ON_CURVES),
            blocks.beside(
                spend_charts({x.name: x.by_queries for x in comparison.variants}, in_dollars=False),
                spend_charts({x.name: x.by_cost for x in comparison.variants}, in_dollars=True),
            ),
            *map(number_table, tables.at_equal_spend(comparison)),
        ]
    return Section("spend", "Spend", content)


def _problems(comparison: Comparison) -> Section | None:
    table = number_table(tables.problems(comparison))
    remark = blocks.note("Speedups over eager: geomeans with 95% intervals over the seeds.")
    return Section("problems", "Problems", [remark, table]) if table else None


def _settings(comparison: Comparison) -> Section | None:
    table = blocks.table(*tables.settings(comparison))
    return Section("settings", "Settings that differ", [table]) if table else None


def _unscored(out: Path, comparison: Comparison) -> Section | None:
    rows = [
        [
            _link(out, x, f"{x.variant}, seed {x.seed}, {x.problem}"),
            blocks.badge(x.status),
            tables.reason_of(x, comparison),
        ]
        for x in tables.unscored(comparison)
    ]
    table = blocks.table(["Run", "status", "reason"], rows)
    return Section("unscored", "Without a result", [table]) if rows else None


def _runs(out: Path, comparison: Comparison) -> Section:
    entries = {(run.variant, run.seed, run.problem): run for run in comparison.runs}
    content = [
        blocks.note("Speedups over eager. Each links to its Run's report, and each seed to its suite's.")
    ]
    for variant in comparison.variants:
        seeds = [link_below(out, suite_folder(out, variant.name, x), f"seed {x}") for x in comparison.seeds]
        rows = [
            [problem, *(_cell(out, entries[variant.name, seed, problem]) for seed in comparison.seeds)]
            for problem in comparison.problems
        ]
        rows.append(
            [
                "geomean of those that count",
                *(units.times(variant.by_seed.get(str(x))) for x in comparison.seeds),
            ]
        )
        content.append(blocks.folded(variant.name, number_table((["problem", *seeds], rows))))
    return Section("runs", "Runs", content)


def _cell(out: Path, run: Entry) -> str:
    return _link(out, run, units.times(run.speedup["eager"]) if "eager" in run.speedup else run.status)


def _link(out: Path, run: Entry, text: str) -> str:
    return link_below(out, suite_folder(out, run.variant, run.seed) / run.problem, text)


def _tone(pair: Pair) -> blocks.Tone:
    return _TONES.get(pair.finding, "muted")


def _dot(label: str, found: Estimate, tone: blocks.Tone | None = None) -> charts.Estimate:
    return charts.Estimate(label, found.ratio, found.low, found.high, tone=tone)
