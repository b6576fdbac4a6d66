"""An audit in the terminal."""

from collections.abc import Sequence

from rich.text import Text

from burnish.core.audit import AuditReport, Catches, Defect, Plant
from burnish.report import units
from burnish.report.terminal import View, literal, table
from burnish.report.verdict import Fact, fact_table

_STYLES = {"sound": "green", "defective": "yellow", "unverifiable": "red"}
_TITLES: dict[Plant, str] = {
    "zeros": "zeros",
    "constant": "constant",
    "other_input": "other\ninput",
    "pass_through": "input\nitself",
    "other_weights": "other\nweights",
    "scaled": "0.1%\nlarger",
    "bf16": "in\nbf16",
    "unwritten_end": "end\nunwritten",
}


def audit_view(report: AuditReport) -> View:
    view: View = []
    for label, part in report.buckets.items() or [("", report)]:
        subject = f"{part.problem} at {label}" if label else part.problem
        status = literal(part.status, f"bold {_STYLES[part.status]}")
        view += [literal("")] * bool(view) + [literal("") + status + literal(f": {subject}: {part.reason}")]
        view += fact_table(defect_facts(part.defects) + [("Note", note) for note in part.notes])
        view += catch_table(part.probes)
    return view


def defect_facts(defects: Sequence[Defect]) -> list[Fact]:
    return [("Defect", f"{defect.kind}: {defect.text}") for defect in defects]


def catch_table(rows: Sequence[Catches]) -> View:
    plants = [plant for plant in _TITLES if any(plant in row.caught + row.missed for row in rows)]
    cells = [(literal(row.probe), *(_cell(row, plant) for plant in plants)) for row in rows]
    header = ("planted wrong answer, by probe", *(_TITLES[plant] for plant in plants))
    return [literal(""), table(header, cells)] if rows else []


def _cell(row: Catches, plant: Plant) -> Text:
    if plant in row.missed:
        return literal("passes", "yellow")
    return literal("caught" if plant in row.caught else units.MISSING)
