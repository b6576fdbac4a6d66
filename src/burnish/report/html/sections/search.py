"""What the agents' search gained for its queries and dollars, and how it moved."""

import itertools
from collections.abc import Sequence

from markupsafe import Markup

from burnish.core.metrics import Milestone, StepMetrics
from burnish.core.query import Reply
from burnish.report import units
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section
from burnish.report.html.record import WHOLE, Record


def section(record: Record) -> Section | None:
    if not record.calls:
        return None
    metrics = record.result.step_metrics
    shown = _curves(record, metrics.curve) if metrics and metrics.curve else []
    moves = [blocks.heading("Step metrics"), blocks.facts(_metric_facts(metrics))] if metrics else []
    return Section("search", "The search", [*shown, blocks.beside(moves, _spending(record))])


def _curves(record: Record, curve: Sequence[Milestone]) -> list[Markup]:
    calls, best = record.calls, curve[-1].speedup
    counts = {call.query: count for count, call in enumerate(calls, 1) if call.reply}
    dots = [
        (counts[node.judged.program.query], node.judged.speed)
        for node in record.trees[WHOLE]
        if node.judged and node.judged.speed and node.judged.program.query in counts
    ]
    line = [*((point.queries, point.speedup) for point in curve), (len(calls), best)]
    drawn = [
        charts.staircases(
            "Best speedup against queries",
            {"": line},
            "queries",
            "speedup over eager",
            whole_x=True,
            dots=dots,
        )
    ]
    how = "The line is the best so far, by the search's own times, and each grey dot is a correct Program."
    if _cost([call.reply for call in calls if call.reply]):
        spent = [0.0, *itertools.accumulate((call.reply and call.reply.cost_usd) or 0.0 for call in calls)]
        priced = [[(spent[min(x, len(calls))], y) for x, y in points] for points in (line, dots)]
        title = "Best speedup against dollars"
        drawn.append(
            charts.staircases(
                title,
                {"": priced[0]},
                "US dollars",
                "speedup over eager",
                x_tick=_price,
                dots=priced[1],
            )
        )
    else:
        how += " The replies have no price, so there is no chart by dollars."
    rows = [(str(x.queries), units.dollars(x.cost_usd), units.times(x.speedup)) for x in curve]
    table = blocks.table(("after queries", "spent", "best speedup"), rows, right=(0, 1, 2))
    if not any(drawn):
        return [table]
    if len(drawn) == 1:
        return [blocks.note(how), blocks.beside(drawn[0], table)]
    return [blocks.note(how), blocks.beside(*drawn), blocks.folded("Each new best", table)]


def _price(usd: float) -> str:
    return f"${usd:.2f}" if usd % 1 and round(usd, 2) == usd else f"${usd:g}"


def _metric_facts(metrics: StepMetrics) -> list[tuple[str, str]]:
    means = [
        ("Lines of source", metrics.source_lines, "{:,.0f}, on average over the correct ones"),
        ("Lines changed", metrics.lines_changed, "{:,.0f} from seed to child"),
        ("Similarity", metrics.cosine_similarity, "{:.2f}, the cosine of their token counts"),
        ("Repairs", metrics.repairs_per_candidate, "{:.2f} a candidate"),
        ("Repaired", metrics.share_repaired, "{:.0%} of the broken first drafts"),
    ]
    return [
        ("Candidates", f"{metrics.candidates}, of which {metrics.correct} ended correct"),
        *((name, text.format(value)) for name, value, text in means if value is not None),
    ]


def _spending(record: Record) -> list[Markup]:
    roles = {query.id: query.role for query in record.queries}
    replies: dict[str, list[Reply | None]] = {}
    for call in record.calls:
        replies.setdefault(roles.get(call.query, ""), []).append(call.reply)
    rows = []
    for role, asked in replies.items():
        answered = [reply for reply in asked if reply]
        tokens = sum((reply.input_tokens or 0) + (reply.output_tokens or 0) for reply in answered)
        cost = units.dollars(_cost(answered)) if answered else units.MISSING
        rows.append((role, str(len(asked)), f"{tokens:,}" if tokens else units.MISSING, cost))
    return [
        blocks.heading("Spending"),
        blocks.table(("role", "queries", "tokens", "cost"), rows, right=(1, 2, 3)),
    ]


def _cost(replies: Sequence[Reply]) -> float | None:
    costs = [reply.cost_usd for reply in replies if reply.cost_usd is not None]
    return sum(costs) if len(costs) == len(replies) else None
