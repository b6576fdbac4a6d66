"""The inputs of probes: fresh draws, and draws that are negated or rescaled."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from burnish.calls.keywords import invoke
from burnish.judge import layout
from burnish.problems.variation import is_distribution, is_mask, noise_like

KINDS = {"drawn inputs": 1.0, "negated inputs": -1.0, "inputs x4": 4.0, "inputs x1/4": 0.25}


@dataclass(frozen=True)
class Inputs:
    """Derived inputs share their draw's memory, and are scaled only when they are used."""

    layout: layout.Layout
    drawn: list[torch.Tensor]
    scales: tuple[float, ...]

    @classmethod
    def of(cls, arguments: list[Any]) -> "Inputs":
        shape, tensors = layout.describe(arguments)
        return cls(shape, tensors, (1.0,) * len(tensors))

    def scaled(self, factor: float, free: list[bool]) -> "Inputs":
        return Inputs(self.layout, self.drawn, tuple(factor if may else 1.0 for may in free))

    def tensors(self) -> list[torch.Tensor]:
        """May alias the draw, so these are only read."""
        return [x if scale == 1 else x * scale for x, scale in zip(self.drawn, self.scales, strict=True)]

    def copies(self) -> list[torch.Tensor]:
        return [x.clone() if x is drawn else x for x, drawn in zip(self.tensors(), self.drawn, strict=True)]

    def arguments(self, tensors: list[torch.Tensor]) -> list[Any]:
        return list(layout.rebuild(self.layout, iter(tensors).__next__))


def free_tensors(first: Inputs, second: Inputs) -> list[bool]:
    """Which tensors may be negated and scaled without leaving what the Problem means by them."""
    free = [x.is_floating_point() and not is_mask(x) and not is_distribution(x) for x in first.drawn]
    varying = [not layout.identical(a, b) for a, b in zip(first.drawn, second.drawn, strict=True)]
    # When nothing varies, get_inputs seeds itself, which says nothing about which inputs are pinned.
    return [may and (varies or not any(varying)) for may, varies in zip(free, varying, strict=True)]


def with_used_buffers(model: nn.Module, example: Inputs, draws: list[Inputs]) -> list[Inputs]:
    """The draws with noise in each tensor that the example gives as zeros and the model writes.

    Inside a whole model, a Region's `out` holds whatever was there before.
    """
    written = example.copies()
    invoke(model, example.arguments(written))
    buffers = {i for i, x in enumerate(example.drawn) if not x.any() and written[i].any()}
    return [
        replace(
            draw, drawn=[noise_like(x, written[i]) if i in buffers else x for i, x in enumerate(draw.drawn)]
        )
        for draw in draws
    ]
