"""The judged samples' page."""

from pathlib import Path

from markupsafe import Markup

from burnish.report.html import blocks
from burnish.report.html.page import Section, render_page
from burnish.studies.kernelbench import tables
from burnish.studies.kernelbench.results import Evaluation
from burnish.studies.page import charts_section, number_table, speedup_chart
from burnish.studies.page_file import write_page
from burnish.studies.tables import CLOSING


def write_samples_page(out: Path, results: Evaluation) -> None:
    samples = [sample for row in results.problems for sample in row.samples]
    correct = ("Correct", f"{sum(sample.correct for sample in samples)} of {len(samples)}", "samples")
    kinds = [(title.capitalize(), count, which) for title, count, which in tables.kinds(results)[1]]
    baselines = dict.fromkeys(("eager", *results.settings.baselines))
    header, rows = tables.samples(results)
    notes = [blocks.paragraph(text) for text in tables.notes(results)]
    page = render_page(
        out.resolve().name,
        [
            blocks.paragraph(tables.conditions(results) + CLOSING[results.status]),
            blocks.tiles([correct, *kinds]),
        ],
        [
            Section("scores", "Scores", [number_table(tables.scores(results))]),
            charts_section("Best samples", [_best_samples(results, name) for name in baselines]),
            Section("samples", "Samples", [blocks.table(header, rows, right=range(3, len(header) - 1))]),
            Section("notes", "Notes", notes) if notes else None,
        ],
        kind="Burnish judged samples",
        status="" if results.status == "done" else results.status,
    )
    write_page(out, page)


def _best_samples(results: Evaluation, baseline: str) -> Markup:
    ratios = []
    for row in results.problems:
        speedups = (x.verdict.speedup or {} for x in row.samples if x.verdict and x.correct)
        if found := [speedup[baseline] for speedup in speedups if baseline in speedup]:
            name = tables.problem_name(row.level if len(results.levels) > 1 else None, row.problem)
            ratios.append((name, max(found, key=lambda speedup: speedup.ratio)))
    return speedup_chart(baseline, ratios)
