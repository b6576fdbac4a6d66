"""A study in the terminal."""

from pathlib import Path

from burnish.core.attribution import Attribution, Game, Group, Quote
from burnish.report import units
from burnish.report.attribution import REACHES, contrast_rows, estimate_text, policy_lines, share_rows
from burnish.report.terminal import View, literal, table
from burnish.runs.run import REPORT
from burnish.studies.attribution.policy import POLICY


def quote_text(quote: Quote) -> str:
    queries = units.counted(quote.queries, "more query", "more queries")
    cost = "unpriced"
    if quote.expected_usd is not None and quote.worst_usd is not None:
        cost = (
            f"about ${quote.expected_usd:,.2f}, or ${quote.worst_usd:,.2f} if every reply runs to its limit"
        )
    text = f"Studying {quote.programs} of {quote.chosen} Programs takes {queries}"
    text += f": {cost}." if quote.queries else "."
    if quote.programs < quote.chosen:
        text += f" All take {whole_bill(quote)}."
    return text


def whole_bill(quote: Quote) -> str:
    total = "" if quote.expected_usd_for_all is None else f", about ${quote.expected_usd_for_all:,.2f}"
    return f"up to {quote.queries_for_all:,} queries{total}"


def study_view(study: Attribution, out: Path) -> View:
    spent = units.spending(study.queries, study.cost_usd)
    view: View = [literal(study.reason + f" Spent: {spent}." * bool(spent), "bold")]
    view += [literal(note, "dim") for note in study.notes]
    if not study.groups:
        return view
    whole = study.groups[0]
    if unusable := sum(family.unusable for family in study.families):
        view.append(literal(f"Unusable replies: {unusable}.", "yellow"))
    view += [
        literal(""),
        table(["Share of Programs whose best child", *REACHES.values()], share_rows(whole)),
        literal(""),
        literal("What a channel adds to the share of Programs whose best child (Banzhaf, 95%)"),
    ]
    view += _values(whole)
    if whole.contrasts:
        view += [literal(""), table(["Controls", *REACHES.values()], contrast_rows(whole))]
    view += [literal(""), literal("Policy"), *(literal(f"  {line}") for line in policy_lines(study.policy))]
    return [
        *view,
        literal(""),
        literal(f"Each generation, Shapley values and interactions: {out / REPORT}"),
        literal(f"To search with the policy: burnish optimize PROBLEM --llm SPEC --config {out / POLICY}"),
    ]


def _values(group: Group) -> View:
    by_form: dict[str, list[Game]] = {}
    for game in group.games:
        by_form.setdefault(game.form, []).append(game)
    rows = [
        [f"{channel}, {form}", *(estimate_text(game.banzhaf[channel]) for game in games)]
        for form, games in by_form.items()
        for channel in games[0].banzhaf
    ]
    return [table(["", *REACHES.values()], rows) if rows else literal("  No channel had anything to say.")]
