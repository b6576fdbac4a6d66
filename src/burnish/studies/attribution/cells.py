"""The cells of the experiment: the ways in which one Program's children are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from burnish.core.attribution import Shown
from burnish.core.feedback import CHANNELS, Channel
from burnish.studies.attribution.games import subsets
from burnish.studies.attribution.settings import Design

RECIPIENT = "recipient"
"""The role of the model to which plans are transferred."""
PLANNED = "planned"
"""In a contrast, the cell with every report and its own plan."""
CONTRASTS = (
    ("no-plan", PLANNED),
    ("generic-plan", PLANNED),
    ("other-plan", PLANNED),
    ("transfer", "recipient-plan"),
    ("transfer", "recipient-no-plan"),
)


@dataclass(frozen=True)
class Cell:
    channels: tuple[Channel, ...]
    form: Shown = "raw"
    plan: Literal["own", "none", "generic", "other"] = "own"
    planner: str = "planner"
    coder: str = "coder"


_VARIED: dict[str, dict[str, str]] = {
    "no-plan": {"plan": "none"},
    "generic-plan": {"plan": "generic"},
    "other-plan": {"plan": "other"},
    "transfer": {"coder": RECIPIENT},
    "recipient-plan": {"planner": RECIPIENT, "coder": RECIPIENT},
    "recipient-no-plan": {"plan": "none", "coder": RECIPIENT},
}
_TRANSFERS = tuple(name for name, changes in _VARIED.items() if "coder" in changes)


def subset_name(channels: Sequence[Channel], form: Shown = "raw") -> str:
    return "+".join(channels) + ".summary" * (form == "summary") if channels else "none"


def fullest(channels: Sequence[Channel], forms: Sequence[Shown]) -> Cell:
    """What the controls and the transfer vary."""
    in_order = tuple(channel for channel in CHANNELS if channel in channels)
    return Cell(in_order, "raw" if "raw" in forms or not channels else "summary")


def cells_for(channels: Sequence[Channel], design: Design, transfer: bool, has_peer: bool) -> dict[str, Cell]:
    """By name. `channels` are those with a report: a silent one would only repeat the cells without it."""
    full = fullest(channels, design.forms)
    cells = {
        subset_name(subset, form): Cell(subset, form if subset else "raw")
        for form in design.forms
        for subset in subsets(full.channels)
    }
    names = [name for name in design.controls if has_peer or name != "other-plan"]
    return cells | {name: replace(full, **_VARIED[name]) for name in (*names, *_TRANSFERS * transfer)}  # type: ignore[arg-type]
