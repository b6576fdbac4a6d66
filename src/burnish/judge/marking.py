"""Compares what a Program left in the mailbox with what its probes expect."""

from typing import Any

import torch

from burnish.core.plain import to_plain
from burnish.judge import layout
from burnish.judge.contract import numbers
from burnish.judge.mailbox import Mailbox
from burnish.judge.probe import Probe

_COPIED_BYTES = 2**22
"""Slots up to this size are copied and wiped first, so that the one wait for the device covers the wipe."""


def mark(
    mailbox: Mailbox, probes: list[Any], shapes: list[layout.Layout], by_contract: bool
) -> dict[str, Any]:
    """Leaves the slots' outputs wiped, so that no Program can read another's answer."""
    used = mailbox.all_outputs[: len(probes)]
    is_small = used.shape[1] <= _COPIED_BYTES
    answers, waited = used.clone() if is_small else used, False
    try:
        if is_small:
            used.zero_()
        if fault := _misfit(probes, shapes, used.shape[1]):
            return {"fault": ("structure", fault)}
        figures, slots = [], []
        for probe, shape, given, returned in zip(probes, shapes, mailbox.inputs, answers, strict=False):
            after = layout.views(probe.inputs.layout, given)
            kept = [i for i in range(len(after)) if i not in probe.changed and by_contract]
            outputs = layout.views(shape, returned) + [after[i] for i in probe.changed]
            is_deferred = isinstance(probe, Probe) and probe.model is None
            figures += _differences(probe, after, kept) + (probe.figures(outputs) if is_deferred else [])
            slots.append((probe, shape, after, kept, outputs, is_deferred))
        values, waited = iter(numbers(figures)), any(x.is_cuda for x in figures)
        errors, off_by = [], []
        for probe, shape, after, kept, outputs, is_deferred in slots:
            for i in kept:
                # NaN differs from itself, so a difference is only a suspicion.
                if next(values) and not layout.identical(probe.inputs.tensors()[i], after[i]):
                    reason = f"it changes input tensor {i}, which the reference leaves alone"
                    return {"fault": ("changed_input", reason)}
            worst, relative = probe.read(outputs, values) if is_deferred else probe.errors(outputs, shape)
            errors.append(worst)
            off_by.append(relative)
        counted = [x for probe, x in zip(probes, off_by, strict=True) if probe.relative_error_counts]
        largest = max((x for x in counted if x is not None), default=None)
        return {"errors": to_plain(errors), "off_by": off_by, "relative_error": largest}
    finally:
        if not is_small:
            for memory in used:
                memory.zero_()
        if used.is_cuda and not (is_small and waited):
            torch.cuda.synchronize()


def _misfit(probes: list[Any], shapes: list[layout.Layout], room: int) -> str | None:
    for probe, shape in zip(probes, shapes, strict=True):
        if not probe.fits(shape) or layout.size(shape) > room:
            return f"it returns {layout.show(shape)}, but the reference returns {layout.show(probe.layout)}"
    return None


def _differences(probe: Any, after: list[torch.Tensor], kept: list[int]) -> list[torch.Tensor]:
    before = probe.inputs.tensors() if kept else []
    return [(before[i] != after[i].to(before[i].device)).any() for i in kept]
