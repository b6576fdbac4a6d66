"""What the Run was given, and where it ran. Of the LLM settings, only the models' names."""

from burnish.report.html import blocks
from burnish.report.html.page import Section
from burnish.report.html.record import Record
from burnish.report.summary import setting_facts
from burnish.report.verdict import measured_facts
from burnish.runs import person


def section(record: Record) -> Section:
    result, journal, facts = record.result, record.journal, record.facts
    models = dict.fromkeys(call.reply.model for call in record.calls if call.reply and call.reply.model)
    measured = dict(measured_facts(result.verdict)) if result.verdict else {}
    rows = [
        ("Made from", journal.problem.made_from or journal.problem.name),
        ("Inputs", "\n".join(facts.inputs) if facts else ""),
        ("Outputs", "\n".join(facts.outputs) if facts else ""),
        ("Peak memory", measured.get("Peak memory", "")),
        *setting_facts(result),
        ("Strategy", journal.settings.search.strategy if record.calls else ""),
        ("Models", ", ".join(models)),
        *(("Hint", note.text) for note in person.notes(journal)),
        ("Seed", str(journal.problem.seed)),
    ]
    return Section("setup", "Set-up", [blocks.facts([row for row in rows if row[1]])])
