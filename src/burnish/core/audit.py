"""Whether a Problem can tell right from wrong, and what weakens it."""

from dataclasses import dataclass, field, replace
from typing import Literal

DefectKind = Literal[
    "constant_output",
    "input_blind",
    "below_tolerance",
    "randomness",
    "hidden_state",
    "narrow_inputs",
    "fixed_inputs",
    "no_power",
]
Plant = Literal[
    "zeros", "constant", "other_input", "pass_through", "other_weights", "scaled", "bf16", "unwritten_end"
]
"""A wrong answer that the audit plants. `docs/audit.md` explains each, and each kind of defect."""
AuditStatus = Literal["sound", "defective", "unverifiable"]


@dataclass(frozen=True)
class Defect:
    kind: DefectKind
    text: str
    """What was seen, what restores power if anything does, and what the user can do."""


@dataclass(frozen=True)
class Catches:
    """What the probes of one kind make of the planted answers. One that cannot be made is in neither list."""

    probe: str
    caught: tuple[Plant, ...] = ()
    missed: tuple[Plant, ...] = ()

    @property
    def has_power(self) -> bool:
        return "zeros" in self.caught and "other_input" in self.caught


@dataclass(frozen=True)
class Audit:
    """What the examiner finds while it prepares a Problem."""

    defects: tuple[Defect, ...] = ()
    probes: tuple[Catches, ...] = ()


@dataclass(frozen=True)
class AuditReport:
    """The outcome of `burnish audit`."""

    problem: str
    status: AuditStatus
    """A `defective` Problem can still be judged: the contract and the probes make up for its defects."""
    reason: str
    defects: tuple[Defect, ...] = ()
    probes: tuple[Catches, ...] = ()
    reference_accepted: bool | None = None
    """Whether the reference passes as a Program. None where no Program can be judged."""
    notes: tuple[str, ...] = ()
    buckets: dict[str, "AuditReport"] = field(default_factory=dict)
    """By label, where a Problem has several. The other fields are then the worst one's."""

    @staticmethod
    def over(buckets: dict[str, "AuditReport"]) -> "AuditReport":
        if len(buckets) == 1:
            return next(iter(buckets.values()))
        rank = {"unverifiable": 0, "defective": 1, "sound": 2}
        label, worst = min(buckets.items(), key=lambda item: rank[item[1].status])
        reason = worst.reason if worst.status == "sound" else f"At {label}: {worst.reason}"
        return replace(worst, reason=reason, buckets=buckets)
