"""A Run's report."""

from collections.abc import Callable

from markupsafe import Markup

from burnish.core.papers import PAPER_CHECKS
from burnish.report import units
from burnish.report.html import blocks
from burnish.report.html.page import Section, render_page
from burnish.report.html.record import Record
from burnish.report.html.sections import accuracy, attribution, kernels, programs, search, setup, speed, steps
from burnish.report.summary import claimed_speedups

SECTIONS: tuple[Callable[[Record], Section | None], ...] = (
    speed.section,
    steps.section,
    kernels.section,
    accuracy.section,
    search.section,
    attribution.section,
    programs.section,
    setup.section,
)
"""In the page's order. One that has nothing to show returns None."""


def run_page(record: Record) -> str:
    return render_page(
        record.result.problem,
        _opening(record),
        [section(record) for section in SECTIONS],
        kind="Burnish report",
        status=record.result.status,
        script="report/html/sections/programs.js",
    )


def _opening(record: Record) -> list[Markup]:
    result, verdict = record.result, record.result.verdict
    figures = [
        (f"over {name}", units.times(ratio.ratio), f"95%: {units.interval(ratio)}")
        for name, ratio in claimed_speedups(result).items()
    ]
    if verdict and verdict.time_ms is not None:
        eager = verdict.baselines.get("eager") if result.origin != "reference" else None
        beside = f"eager: {units.milliseconds(eager.time_ms)}" if eager else "as eager runs it"
        figures.append(("one call", units.milliseconds(verdict.time_ms), beside))
    if verdict and verdict.relative_error is not None:
        checked = f"{units.counted(verdict.outputs_checked, 'output')} checked"
        figures.append(("relative error", units.scientific(verdict.relative_error), checked))
    remarks = [f"Precision {result.precision}"]
    if result.environment:
        remarks[0] += f", on {units.hardware(result.environment)}"
    if result.buckets:
        remarks.append(f"These figures are at {result.buckets[0].label}")
    opening = [
        blocks.paragraph(_outcome(record)),
        blocks.tiles(figures),
        blocks.note(". ".join(remarks) + "."),
    ]
    if check := PAPER_CHECKS.get(record.journal.settings.judge.protocol):
        opening.append(blocks.paragraph(blocks.toned(f"Checked only by {check}.", "warn")))
    return opening


def _outcome(record: Record) -> str:
    result = record.result
    if not result.reason:
        return "The Run has no result yet."
    if result.status == "stopped" and record.journal.settings.reaches_out:
        return "The Run has not finished, and result.json says why. This page shows what it has so far."
    return result.reason
