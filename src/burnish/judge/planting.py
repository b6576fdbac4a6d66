"""Plants wrong answers, to see which of them each kind of probe catches."""

from collections.abc import Iterator
from typing import Any, get_args

import torch

from burnish.core.audit import Catches, Plant
from burnish.judge import layout
from burnish.judge.contract import is_inexact

SCALE = 1.001
_UNWRITTEN = 100
"""One part in so many is left as zeros."""
_MOST_TRIED = 4
_MOST_TRIED_BYTES = 2**28


def catches(sets: list[list[Any]]) -> list[Catches]:
    """One row for each kind of probe. `sets` holds the probes of each set of weights."""
    rows = []
    for probes in sets:
        rivals = [probe for others in sets if others is not probes for probe in others]
        for name in dict.fromkeys(probe.name for probe in probes):
            alike = [probe for probe in probes if probe.name == name]
            is_caught: dict[Plant, bool] = {}
            for probe in alike[: _MOST_TRIED if layout.size(alike[0].layout) < _MOST_TRIED_BYTES else 1]:
                held = probe.held()
                wanted = {plant for plant in get_args(Plant) if not is_caught.get(plant)}
                others = [other for other in alike + probes if other.inputs.source is not probe.inputs.source]
                for plant, outputs in _planted(held, others, rivals, wanted):
                    is_caught[plant] = not passes(held, outputs)
                    del outputs
            tried = [plant for plant in get_args(Plant) if plant in is_caught]
            caught = tuple(plant for plant in tried if is_caught[plant])
            rows.append(Catches(name, caught, tuple(plant for plant in tried if plant not in caught)))
    return rows


def passes(probe: Any, outputs: list[torch.Tensor]) -> bool:
    """`probe` is held. Outputs of other shapes fail."""
    if [(x.shape, x.dtype) for x in outputs] != [(x.shape, x.dtype) for x in probe.answer()]:
        return False
    return all(error.share <= 1 for error in probe.errors(outputs, probe.layout)[0])


def _planted(
    probe: Any, others: list[Any], rivals: list[Any], wanted: set[Plant]
) -> Iterator[tuple[Plant, list[torch.Tensor]]]:
    """One at a time, since each may take gigabytes."""
    right = probe.answer()
    if "zeros" in wanted:
        yield "zeros", [torch.zeros_like(x) for x in right]
    if wanted & {"constant", "other_input"}:
        other = others[0].answer() if others else right
        if others and "other_input" in wanted:
            yield "other_input", other
        # From another input's answer, or it would be the right one for an output of one element.
        means = [_mean(x) for x in (other if len(other) == len(right) else right)]
        del other
        if "constant" in wanted:
            yield "constant", [torch.empty_like(x).copy_(m) for x, m in zip(right, means, strict=True)]
    if "pass_through" in wanted:
        yield from _passed_through(probe.inputs.tensors(), right)
    twin = next((other for other in rivals if other.inputs == probe.inputs), None)
    if twin is not None and "other_weights" in wanted:
        yield "other_weights", twin.answer()
    if "scaled" in wanted and any(map(is_inexact, right)):
        yield "scaled", [x * SCALE if is_inexact(x) else x for x in right]
    if "bf16" in wanted and any(x.is_floating_point() and x.dtype != torch.bfloat16 for x in right):
        yield "bf16", [x.bfloat16().to(x.dtype) if x.is_floating_point() else x for x in right]
    if "unwritten_end" in wanted:
        yield "unwritten_end", list(map(_without_end, right))


def _passed_through(
    given: list[torch.Tensor], right: list[torch.Tensor]
) -> Iterator[tuple[Plant, list[torch.Tensor]]]:
    outputs = [next((x for x in given if (x.shape, x.dtype) == (y.shape, y.dtype)), y) for y in right]
    if any(x is not y for x, y in zip(outputs, right, strict=True)):
        yield "pass_through", outputs


def _mean(x: torch.Tensor) -> torch.Tensor:
    some = x.reshape(-1)[:: x.numel() // 2**16 | 1]
    return some.to(torch.promote_types(x.dtype, torch.float64)).mean().nan_to_num()


def _without_end(x: torch.Tensor) -> torch.Tensor:
    x = x.clone(memory_format=torch.contiguous_format)
    x.view(-1)[-max(1, x.numel() // _UNWRITTEN) :] = 0
    return x
