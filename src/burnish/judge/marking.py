"""Compares what a Program left in the mailbox with what its probes expect."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import torch

from burnish.core.plain import to_plain
from burnish.judge import layout
from burnish.judge.contract import numbers
from burnish.judge.mailbox import Mailbox
from burnish.judge.marks import Wrong
from burnish.judge.probe import Probe

_COPIED_BYTES = 2**22
"""Slots up to this size are copied and wiped first, so that the wait for their errors covers the wipe."""
_TINY_BYTES = 2**17
"""Slots up to this size are quicker to recognise than to measure."""
_MOST_KNOWN = 256


class _Slot(NamedTuple):
    probe: Any
    shape: layout.Layout
    inputs: torch.Tensor
    outputs: torch.Tensor


class _Mark(NamedTuple):
    errors: list[Any]
    off_by: float | None


class Marker:
    """For one Problem, whose probes must outlive it."""

    def __init__(self, by_contract: bool) -> None:
        self._by_contract = by_contract
        self._known: dict[Hashable, _Mark] = {}
        """By a slot's every byte. Most Programs give the same ones each time that they get a probe."""

    def mark(self, mailbox: Mailbox, probes: list[Any], shapes: list[layout.Layout]) -> dict[str, Any]:
        """Leaves the slots' outputs wiped, so that no Program can read another's answer."""
        rows, split = mailbox.rows[: len(probes)], mailbox.address["input_bytes"]
        used = rows[:, split:]
        is_tiny, is_small = rows.shape[1] <= _TINY_BYTES, used.shape[1] <= _COPIED_BYTES
        rows = rows.clone() if is_tiny else rows
        answers = rows[:, split:].clone() if is_small and not is_tiny else rows[:, split:]
        try:
            if is_small:
                used.zero_()
            _require_fit(probes, shapes, used.shape[1])
            slots = list(map(_Slot, probes, shapes, rows[:, :split], answers))
            marks = self._recognise(slots, rows.cpu().numpy()) if is_tiny else self._measure(slots)
        except Wrong as wrong:
            return {"fault": (wrong.fault, str(wrong))}
        finally:
            if not is_small:
                for memory in used:
                    memory.zero_()
            if used.is_cuda:
                torch.cuda.synchronize()
        off_by = [mark.off_by for mark in marks]
        counted = [x for probe, x in zip(probes, off_by, strict=True) if probe.relative_error_counts]
        largest = max((x for x in counted if x is not None), default=None)
        return {"errors": [mark.errors for mark in marks], "off_by": off_by, "relative_error": largest}

    def _recognise(self, slots: list[_Slot], rows: Iterable[Any]) -> list[_Mark]:
        if not all(isinstance(slot.probe, Probe) for slot in slots):  # A compare function sees every answer.
            return self._measure(slots)
        keys = [(id(x.probe), repr(x.shape), row.tobytes()) for x, row in zip(slots, rows, strict=True)]
        fresh = {key: slot for key, slot in zip(keys, slots, strict=True) if key not in self._known}
        self._known.update(zip(fresh, self._measure(list(fresh.values())), strict=True))
        marks = [self._known[key] for key in keys]
        while len(self._known) > _MOST_KNOWN:
            del self._known[next(iter(self._known))]
        return marks

    def _measure(self, slots: list[_Slot]) -> list[_Mark]:
        figures, pending = [], []
        for probe, shape, given, returned in slots:
            after = layout.views(probe.inputs.layout, given)
            kept = [i for i in range(len(after)) if i not in probe.changed and self._by_contract]
            outputs = layout.views(shape, returned) + [after[i] for i in probe.changed]
            is_deferred = isinstance(probe, Probe) and probe.model is None
            figures += _differences(probe, after, kept) + (probe.figures(outputs) if is_deferred else [])
            pending.append((probe, shape, after, kept, outputs, is_deferred))
        values, marks = iter(numbers(figures)), []
        for probe, shape, after, kept, outputs, is_deferred in pending:
            for i in kept:
                # NaN differs from itself, so a difference is only a suspicion.
                if next(values) and not layout.identical(probe.inputs.tensors()[i], after[i]):
                    raise Wrong(
                        "changed_input", f"it changes input tensor {i}, which the reference leaves alone"
                    )
            worst, relative = probe.read(outputs, values) if is_deferred else probe.errors(outputs, shape)
            marks.append(_Mark(to_plain(worst), relative))
        return marks


def _require_fit(probes: list[Any], shapes: list[layout.Layout], room: int) -> None:
    for probe, shape in zip(probes, shapes, strict=True):
        if not probe.fits(shape) or layout.size(shape) > room:
            shown, expected = layout.show(shape), layout.show(probe.layout)
            raise Wrong("structure", f"it returns {shown}, but the reference returns {expected}")


def _differences(probe: Any, after: list[torch.Tensor], kept: list[int]) -> list[torch.Tensor]:
    before = probe.inputs.tensors() if kept else []
    return [(before[i] != after[i].to(before[i].device)).any() for i in kept]
