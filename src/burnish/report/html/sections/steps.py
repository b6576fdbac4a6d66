"""What each step contributed: the rules' groups, then the agents, and the winner's line of descent."""

from markupsafe import Markup

from burnish.core.result import Contribution
from burnish.core.steps import DESCRIPTIONS
from burnish.report import units
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section
from burnish.report.html.record import WHOLE, Record
from burnish.report.html.sections.speed import estimate
from burnish.report.html.views import tables_of
from burnish.report.summary import applied_facts, gain_table

_MOST_ANCESTORS = 12


def section(record: Record) -> Section | None:
    result = record.result
    shown = [_gains(record), _descent(record), blocks.facts(applied_facts(result))]
    return Section("steps", "What each step gave", shown) if any(shown) else None


def _gains(record: Record) -> Markup:
    result, parts = record.result, list(record.result.contributions)
    how = "Each gain is over the Program with only the rows above it, so they multiply to about the speedup."
    if result.over_rules:
        node = record.winning_node
        rival = _rules_finalist(record)
        if rival and not parts:
            parts.append(rival)
        who = "agents" if result.origin == "agent" else "given Program"
        parts.append(Contribution(who, (node.label,) if node else (), result.over_rules))
    gains = [estimate(part.group, part.gain) for part in parts if part.gain]
    if not gains:
        return Markup()
    chart = charts.intervals("The gain from each step", gains, "gain, with 95% interval")
    return blocks.note(how) + blocks.beside(chart, tables_of(gain_table(parts)))


def _rules_finalist(record: Record) -> Contribution | None:
    """The rules' Program that the winner met in the final judgement, which is the last race of all."""
    for item in reversed(record.judged.get(WHOLE, [])):
        if item.program.origin == "rules" and item.verdict.speedup:
            steps = tuple(text for step, text in DESCRIPTIONS.items() if step in item.program.steps)
            return Contribution("rules", steps, item.verdict.speedup["eager"])
    return None


def _descent(record: Record) -> Markup:
    if record.winning_node is None or record.result.contributions:
        return Markup()
    line = [
        (node.label, node.judged.verdict.speedup["eager"])
        for node in record.winning_node.ancestry()
        if node.judged and node.judged.verdict.speedup and not node.is_guarded_copy
    ]
    if len(line) < (3 if record.result.over_rules else 2):  # The gains have said as much.
        return Markup()
    numbered = list(enumerate(line, 1))[-_MOST_ANCESTORS:]
    estimates = [estimate(str(number), ratio) for number, (_, ratio) in numbered]
    rows = [(str(number), label, units.times(ratio.ratio)) for number, (label, ratio) in numbered]
    return (
        blocks.heading("The winner's line of descent")
        + blocks.note("Its correct ancestors, each as it was last timed. They ran in different races.")
        + blocks.beside(
            charts.intervals("The speedup of each ancestor", estimates, "speedup over eager"),
            blocks.table(("", "Program", "over eager"), rows, right=(2,)),
        )
    )
