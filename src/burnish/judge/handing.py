"""Runs beside a Program: hands it the mailbox's inputs, and takes its outputs back."""

from typing import Any

import torch

from burnish.judge import layout
from burnish.judge.mailbox import Mailbox

Held = list[tuple[torch.Tensor, torch.Tensor]]
"""Outputs that must stay valid, each with a copy."""

_WITNESS_BYTES = 2**26


class Handing:
    def __init__(self, mailbox: Mailbox, device: torch.device, lean: bool) -> None:
        """`lean` keeps one set of inputs at a time."""
        self._mailbox, self._device, self._lean = mailbox, device, lean
        self._buffers: dict[str, list[torch.Tensor]] = {}
        self._witness: Held = []
        self._calls = 0

    def arguments(
        self, shape: layout.Layout, slot: int, alike: bool = False
    ) -> tuple[list[Any], list[torch.Tensor]]:
        """In turn: at a new address, in the same object with its version unchanged, at a reused address.

        With `alike`, only the values differ from one call to the next.
        """
        self._calls += 1
        key, turn = repr(shape), 2 if alike else self._calls % 4
        if turn == 1:
            if self._lean:
                self._buffers.clear()
            tensors = self.copies(shape, slot)
        elif key not in self._buffers:
            tensors = self._buffers[key] = self.copies(shape, slot)
        else:
            tensors = self._buffers[key]
            layout.copy(self.views(shape, slot), [tensor.data for tensor in tensors])
            if turn == 0:
                tensors = [tensor.detach() for tensor in tensors]
        return layout.rebuild(shape, iter(tensors).__next__), tensors

    def views(self, shape: layout.Layout, slot: int) -> list[torch.Tensor]:
        return layout.views(shape, self._mailbox.inputs[slot])

    def copies(self, shape: layout.Layout, slot: int) -> list[torch.Tensor]:
        return [x.to(self._device, copy=True) for x in self.views(shape, slot)]

    def post(
        self, output: Any, shape: layout.Layout, inputs: list[torch.Tensor], slot: int
    ) -> tuple[layout.Layout, Held]:
        """Snapshots the outputs and what became of the inputs."""
        found, outputs = layout.describe(output, result=True)
        if layout.size(found) > len(self._mailbox.outputs[slot]) or any(x.is_meta for x in outputs):
            return found, []
        snapshots = layout.views(found, self._mailbox.outputs[slot])
        layout.copy(outputs, snapshots)
        layout.write(shape, inputs, self._mailbox.inputs[slot])
        ours = {x.untyped_storage().data_ptr() for x in inputs}
        pairs = zip(outputs, snapshots, strict=True)
        return found, [pair for pair in pairs if pair[0].untyped_storage().data_ptr() not in ours]

    def witness_stands(self, latest: Held) -> bool:
        """Holds one call's outputs across all later bursts, for a Program that takes buffers in turn."""
        if not self._witness and sum(tensor.nbytes for tensor, _ in latest) <= _WITNESS_BYTES:
            self._witness = [(tensor, snapshot.clone()) for tensor, snapshot in latest]
        return is_kept(self._witness)

    def drop_inputs(self) -> None:
        self._buffers.clear()

    def drop_all(self) -> None:
        self._buffers, self._witness, self._calls = {}, [], 0


def is_kept(held: Held) -> bool:
    return all(layout.identical(tensor, snapshot) for tensor, snapshot in held)
