"""One probe of the accuracy contract: an input, and what may be returned for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from burnish.calls.keywords import invoke
from burnish.core.verdict import OutputError
from burnish.judge import layout
from burnish.judge.contract import NORM, Expected, numbers
from burnish.judge.inputs import Inputs
from burnish.judge.layout import Layout


@dataclass
class Probe:
    name: str
    inputs: Inputs
    layout: Layout
    names: list[str]
    changed: list[int]
    """The inputs that the reference changes. Their final values count as further outputs."""
    expected: list[Expected]
    odd: bool
    overflows: bool
    relative_error_counts: bool = False
    model: nn.Module | None = None
    """Given where an expected output was put away, so that the reference runs again for each use."""

    def fits(self, shape: Layout) -> bool:
        return shape == self.layout or layout.show(shape) == layout.show(self.layout)

    def leaves(self) -> list[Layout]:
        """One for each expected output."""
        inputs = layout.tensor_leaves(self.inputs.layout)
        return [leaf for _, leaf in layout.tensor_leaves(self.layout) + [inputs[i] for i in self.changed]]

    def held(self) -> "Probe":
        """The same probe with all that it needs on the device."""
        if self.model is None:
            return self
        native = [x.clone() for x in run(self.model, self.inputs, self.changed)]
        expected = [item.fetched(x) for item, x in zip(self.expected, native, strict=True)]
        return replace(self, expected=expected, model=None)

    def answer(self) -> list[torch.Tensor]:
        """Right outputs, which are only read."""
        pairs = zip(self.held().expected, self.leaves(), strict=True)
        return [item.answer(leaf["shape"], getattr(torch, leaf["dtype"])) for item, leaf in pairs]

    def errors(self, outputs: list[torch.Tensor], _: object = None) -> tuple[list[OutputError], float]:
        """The worst measure of each output, and the largest relative error by norm."""
        held = self.held()
        return held.read(outputs, iter(numbers(held.figures(outputs))))

    def figures(self, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        """With `read`, `errors` of a held probe in two parts. Between them, wait for the device."""
        return [x for item, output in zip(self.expected, outputs, strict=True) for x in item.figures(output)]

    def read(self, outputs: list[torch.Tensor], values: Iterator[float]) -> tuple[list[OutputError], float]:
        worst, relative = [], 0.0
        for name, expected, output in zip(self.names, self.expected, outputs, strict=True):
            errors = expected.read(output, values)
            found = [
                OutputError(name, self.name, m, error, expected.limits[m]) for m, error in errors.items()
            ]
            worst.append(max(found, key=lambda error: error.share))
            if expected.size.get(NORM):
                relative = max(relative, errors[NORM] / expected.size[NORM])
        return worst, relative

    def accepts(self, outputs: list[torch.Tensor]) -> bool:
        return all(error.share <= 1 for error in self.errors(outputs)[0])


def run(
    model: nn.Module, inputs: Inputs, changed: Sequence[int], tensors: list[torch.Tensor] | None = None
) -> list[torch.Tensor]:
    """The outputs, then the inputs at `changed`. `tensors` take the place of the inputs' own."""
    tensors = inputs.copies() if tensors is None else tensors
    _, outputs = layout.describe(invoke(model, inputs.arguments(tensors)), result=True)
    return outputs + [tensors[i] for i in changed]
