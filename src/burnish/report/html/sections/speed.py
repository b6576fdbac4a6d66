"""The speedup over each baseline."""

from markupsafe import Markup

from burnish.core.verdict import Ratio, Verdict
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section
from burnish.report.html.record import Record
from burnish.report.html.views import tables_of
from burnish.report.summary import claimed_speedups
from burnish.report.verdict import bucket_table, speed_table

_TITLE, _AXIS = "Speedup over each baseline, with its 95% interval", "speedup, with 95% interval"


def section(record: Record) -> Section | None:
    verdict, speedups = record.result.verdict, claimed_speedups(record.result)
    if verdict is None or not (speedups or verdict.buckets):
        return None
    if verdict.buckets:
        estimates = [
            charts.Estimate(label, x.ratio, x.low, x.high, f"over {name}")
            for label, part in verdict.buckets.items()
            for name, x in (part.speedup or {}).items()
        ]
        shown = [charts.intervals(_TITLE, estimates, _AXIS), tables_of(bucket_table(verdict))]
    else:
        chart = charts.intervals(_TITLE, [estimate(name, x) for name, x in speedups.items()], _AXIS)
        shown = [blocks.beside(chart, tables_of(speed_table(speedups, verdict)))]
    how = (
        "From the final judgement: model.py and the baselines took turns, in fresh processes."
        if record.is_finished
        else "Of the best Program so far. A time that has won a search may flatter it."
    )
    return Section("speed", "Speedups", [blocks.note(how), *shown, _members(verdict)])


def estimate(label: str, x: Ratio) -> charts.Estimate:
    """Grey where the ratio is within noise."""
    tone: blocks.Tone = "accent" if x.is_win else "bad" if x.is_loss else "muted"
    return charts.Estimate(label, x.ratio, x.low, x.high, tone=tone)


def _members(verdict: Verdict) -> Markup:
    rows = [
        (name, member, outcome)
        for name, baseline in verdict.baselines.items()
        if len(baseline.members) > 1
        for member, outcome in baseline.members.items()
    ]
    return blocks.folded(
        "What was tried for each baseline", blocks.table(("baseline", "Program", "time"), rows)
    )
