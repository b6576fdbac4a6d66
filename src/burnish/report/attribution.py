"""A study of feedback in words, for the terminal and the page alike."""

from burnish.core.attribution import Estimate, Group
from burnish.core.settings import FeedbackPolicy

REACHES = {"builds": "builds", "passes": "passes", "fast": "is fast", "faster": "is faster"}
"""By outcome, as in "its best child is fast"."""
_CELLS = {
    "planned": "its own plan",
    "no-plan": "No plan",
    "generic-plan": "A generic plan",
    "other-plan": "Another Program's plan",
    "transfer": "The recipient with the planner's plan",
    "recipient-plan": "its own",
    "recipient-no-plan": "none",
}
"""The two sides of a contrast, as in "No plan, against its own plan"."""


def estimate_text(estimate: Estimate) -> str:
    value = f"{estimate.value:+z.2f}"
    return value if estimate.low is None else f"{value} ({estimate.low:+z.2f} to {estimate.high:+z.2f})"


def share_rows(group: Group) -> list[list[str]]:
    """With no report and with all, for each outcome: what a channel's value is to be read against."""
    rows: dict[str, list[str]] = {}
    for game in group.games:
        shown = {"With no report": "none"} if game.form == group.games[0].form else {}
        if game.banzhaf:
            shown[f"With all, {game.form}"] = max(game.shares, key=lambda name: (name != "none", len(name)))
        for label, subset in shown.items():
            rows.setdefault(label, [label]).append(f"{game.shares[subset].value:.0%}")
    return list(rows.values())


def contrast_rows(group: Group) -> list[list[str]]:
    """A contrast in words, then its difference for each outcome."""
    rows: dict[str, list[str]] = {}
    for contrast in group.contrasts:
        name = f"{_CELLS[contrast.cell]}, against {_CELLS[contrast.against]}"
        rows.setdefault(name, [name]).append(estimate_text(contrast.difference))
    return list(rows.values())


def policy_lines(policy: FeedbackPolicy) -> list[str]:
    lines = [
        f"{status}: "
        + (", ".join(f"{x.channel} ({x.form}, weight {x.weight:g})" for x in uses) or "no report")
        for status, uses in vars(policy).items()
        if uses is not None
    ]
    return lines or ["No channel was shown to help or hurt, so the search keeps its own choice."]
