"""The winner's error against the contract, and what the audit found."""

from markupsafe import Markup

from burnish.core.audit import Audit
from burnish.core.verdict import Verdict
from burnish.report import units
from burnish.report.audit import catch_table
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section
from burnish.report.html.record import Record
from burnish.report.html.views import tables_of
from burnish.report.verdict import measured_facts

_BARS = 8
_FACTS = ("Protocol", "Checked", "Note")


def section(record: Record) -> Section | None:
    verdict = record.result.verdict
    audit = record.result.audit or (record.facts.audit if record.facts else None)
    shown = [*(_errors(verdict) if verdict else ()), *(_audit(audit) if audit else ())]
    return Section("accuracy", "Accuracy", shown) if any(shown) else None


def _errors(verdict: Verdict) -> list[Markup]:
    errors = [
        (f"{error.output} at {label}" if label else error.output, error)
        for label, part in (verdict.buckets or {"": verdict}).items()
        for error in part.errors
    ]
    errors.sort(key=lambda item: -item[1].share)
    facts = blocks.facts([fact for fact in measured_facts(verdict) if fact[0] in _FACTS])
    if not errors:
        return [facts]
    bars = [
        charts.Bar(name, min(x.share, 1), _share(x.share), "good" if x.share <= 1 else "bad")
        for name, x in errors[:_BARS]
    ]
    rows = [
        (name, f"{x.measure}, on {x.probe}", units.scientific(x.error), units.scientific(x.limit))
        for name, x in errors
    ]
    how = "Each output where it came nearest to its limit, over all probes."
    if verdict.protocol == "contract":
        how += " Errors are against the truth, and the limits follow from the reference's own error."
    return [
        blocks.note(how),
        blocks.beside(
            [charts.bars("Each output's error as a share of its limit", bars, longest=1), facts],
            blocks.table(("output", "nearest by", "error", "limit"), rows, right=(2, 3)),
        ),
    ]


def _share(share: float) -> str:
    return f"{share:.{1 if 0 < share < 0.1 else 0}%} of its limit" if share <= 1 else "past its limit"


def _audit(audit: Audit) -> list[Markup]:
    found = blocks.facts([(blocks.toned(x.kind, "warn"), x.text) for x in audit.defects])
    return [
        blocks.heading("Can this Problem tell right from wrong?"),
        found or blocks.paragraph("The audit found no defect."),
        blocks.folded(
            "Which planted wrong answers each probe catches",
            tables_of(catch_table(audit.probes)),
            blocks.note("A Program must pass every probe, so one catch in a column is enough.")
            if audit.probes
            else Markup(),
        ),
    ]
