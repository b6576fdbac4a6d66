"""What a reference does beside returning its answer, and the defects that follow from that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from burnish.calls.changes import fingerprint
from burnish.calls.keywords import invoke
from burnish.core.audit import Defect
from burnish.judge.inputs import Inputs
from burnish.judge.state import changed, generator_marks, marks_of

_MOST_NAMES = 4


@dataclass
class Conduct:
    state: list[str] = field(default_factory=list)
    """Dotted names of the attributes that a call changes."""
    caches: list[str] = field(default_factory=list)
    """Those of them that only the first call changes, such as a table that is built when it is needed."""
    changes_arguments: bool = False
    draws_random_numbers: bool = False
    repeats: bool = True
    fixed_inputs: bool = False
    has_power: bool = True

    def watch(self, model: nn.Module, inputs: Inputs, device: torch.device) -> Any:
        """Calls a new model, notes what else it does, and returns its result."""
        before, arguments = marks_of(model), inputs.arguments(inputs.copies())
        given, generators = fingerprint(arguments), generator_marks(device)
        result = invoke(model, arguments)
        self.changes_arguments = fingerprint(arguments) != given
        self.draws_random_numbers = generator_marks(device) != generators
        self.state = changed(before, settled := marks_of(model))
        if self.state:
            invoke(model, inputs.arguments(inputs.copies()))
            again = changed(settled, marks_of(model))
            # A flag that only the first call sets is no state.
            self.state = [name for name in self.state if name in again or torch.is_tensor(settled[name][0])]
            self.caches = [name for name in self.state if name not in again]
        return result

    def why_unverifiable(self) -> str | None:
        if self.changes_arguments:
            return (
                "The reference changes a list, dict or object that it is given, such as a key-value cache, "
                "and the judge follows only tensors. Wrap it to take the old values and return the new ones."
            )
        if not self.repeats:
            return "The reference gives different answers to the same input: it is random, or keeps state."
        if not self.has_power:
            return "No probe has power: zeros, or the answer to another input, would pass as correct."
        return None

    def defects(self, has_derived_probes: bool) -> Iterator[Defect]:
        if not self.repeats and (self.draws_random_numbers or not self.state):
            cause = "draws random numbers" if self.draws_random_numbers else "is random, or has unseen state"
            yield Defect(
                "randomness",
                f"The same input gets different answers: forward {cause}. No probe restores power. "
                "Pass the noise in as an input, and let dropout follow self.training.",
            )
        if state := [name for name in self.state if name not in self.caches or not self.repeats]:
            effect = "The same input still gets the same answer, so outputs are judged, but the state is not."
            if not self.repeats:
                effect = "The same input gets different answers, and no probe restores power."
            text = f"A call changes {some(state)}. {effect} Pass the state in and return the new one."
            yield Defect("hidden_state", text)
        if self.changes_arguments:
            yield Defect(
                "hidden_state",
                "A call changes a list, dict or object that it is given, and no probe follows that. "
                "Take the old values and return the new ones.",
            )
        if self.fixed_inputs:
            others = "Only the negated and scaled probes have" if has_derived_probes else "No probe has"
            yield Defect(
                "fixed_inputs",
                "get_inputs gives the same values under every seed, so a stored answer passes on them. "
                f"{others} other values. Draw from the global generator, and do not seed it there.",
            )


def some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
