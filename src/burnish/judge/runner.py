"""Runs in a disposable worker: builds one Program and calls it. Never sees an expected output."""

import sys
import warnings
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from burnish.calls.keywords import invoke
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Problem
from burnish.core.settings import ProtocolName
from burnish.judge import layout
from burnish.judge.footprint import Footprint
from burnish.judge.mailbox import Mailbox
from burnish.judge.mode import reference_under
from burnish.judge.stopwatch import Stopwatch
from burnish.judge.switches import switches
from burnish.judge.threads import spread_threads
from burnish.judge.tracer import Tracer
from burnish.problems.reference import import_source


class Runner:
    def load(
        self,
        problem: dict[str, Any],
        source: str,
        device: str,
        mailbox: dict[str, Any],
        left: dict[str, str],
        protocol: ProtocolName = "contract",
    ) -> None:
        """`left` holds the global settings as the reference leaves them, which a Program may do too."""
        torch.set_grad_enabled(False)
        self._reference = reference_under(protocol, from_plain(Problem, problem), device)
        self._mailbox = Mailbox.open(mailbox)
        self._on_gpu = self._reference.device.type == "cuda"
        # Bound before the Program is imported, so that patching them changes nothing.
        self._stopwatch = watch = Stopwatch(self._reference.device)
        self._clock, self._synchronize, self._timed = watch.clock, watch.synchronize, watch.timed
        self._models: dict[int, nn.Module] = {}
        self._buffers: dict[str, list[torch.Tensor]] = {}
        self._calls = 0
        self._switches, self._left = switches(), left
        _hide_burnish()
        # A user is better served by a slow answer than by none, but a Verdict must show the failure.
        warnings.filterwarnings("error", "The fast path cannot run here")
        self._program = import_source(source, "program")
        if not hasattr(self._program, "ModelNew"):
            raise AttributeError("the Program does not define ModelNew")

    def build(self, weights: int, file: str | None, alone: bool = False) -> str | None:
        """Returns why the weights could not be loaded, if the names differ from the reference's.

        With no `file` it keeps the weights that the seed gave it.
        `alone` frees the earlier instances, whose CUDA graphs can hold gigabytes.
        """
        self._buffers.clear()
        if alone:
            self._models.clear()
        self._footprint = Footprint(self._on_gpu)
        model = self._models[weights] = self._reference.construct(self._program.ModelNew)
        if file is None:
            model.load_state_dict(model.state_dict())  # Its load hooks may derive weights.
            return None
        state = load_file(file)
        # A Program may keep derived buffers of its own, but it must take every weight of the reference.
        missing = sorted(state.keys() - model.state_dict().keys())
        extra = sorted(dict(model.named_parameters(remove_duplicate=False)).keys() - state.keys())
        if missing and (extra or set(missing) & self._parameter_names()):
            return f"its state_dict lacks {_some(missing)}" + (f" and has {_some(extra)}" if extra else "")
        model.load_state_dict(state, strict=False)
        return None

    def fetch(self, shape: layout.Layout) -> None:
        """With `first_call` and `deliver`, one call in three parts: a build must not hold the mailbox."""
        self._pending = self._arguments(shape, 0)
        self._synchronize()

    def first_call(self, weights: int) -> float:
        self._output, seconds = self._timed(self._models[weights], self._pending[0])
        return seconds

    def deliver(self, shape: layout.Layout) -> dict[str, Any]:
        found, _ = self._post(self._output, shape, self._pending[1], 0)
        del self._output, self._pending
        self._synchronize()
        fell_back = any(getattr(model, "reference_calls", 0) for model in self._models.values())
        return {"layouts": [found], "fault": self._changed_switch(), "fell_back": fell_back}

    def calls(self, weights: int, shapes: list[layout.Layout], warm_up_s: float) -> dict[str, Any]:
        """Checks and timing both use this, so a Program cannot tell them apart."""
        began, layouts, seconds, fault = self._clock(), [], [], None
        if warm_up_s and not self._on_gpu:
            spread_threads()
        while self._clock() - began < warm_up_s:
            self._timed(self._models[weights], self._arguments(shapes[-1], len(shapes) - 1)[0])
        held: list[tuple[torch.Tensor, torch.Tensor]] = []
        for slot, shape in enumerate(shapes):
            arguments, tensors = self._arguments(shape, slot)
            output, took = self._timed(self._models[weights], arguments)
            found, snapshots = self._post(output, shape, tensors, slot)
            if not all(layout.identical(tensor, snapshot) for tensor, snapshot in held):
                fault = "a later call overwrote a tensor that it had returned"
            held = snapshots
            layouts.append(found)
            seconds.append(took)
            del output, arguments, tensors
        self._synchronize()
        fault = fault or self._changed_switch()
        return {"layouts": layouts, "seconds": seconds, "fault": fault, "total": self._clock() - began}

    def peak_bytes(self, weights: int, shape: layout.Layout) -> int:
        """Of the instance that was built last: its weights, inputs, outputs and working memory."""
        self._buffers.clear()
        arguments = layout.rebuild(shape, iter(self._copies(shape, 0)).__next__)
        peak = self._footprint.peak_bytes(lambda: invoke(self._models[weights], arguments))
        self._synchronize()
        return peak

    def trace(self, weights: int, shape: layout.Layout, calls: int) -> Any:
        """A Timeline and the ModuleTimes. The profiler leaves launches slower, so time nothing after this."""
        if not self._on_gpu:
            spread_threads()
        tracer = Tracer(self._stopwatch, lambda: self._arguments(shape, 0)[0])
        return to_plain(tracer.trace(self._program, self._models[weights], calls))

    def rest(self) -> None:
        """Hands cached device memory back for others to use."""
        self._buffers.clear()
        if self._on_gpu:
            torch.cuda.empty_cache()

    def _arguments(self, shape: layout.Layout, slot: int) -> tuple[list[Any], list[torch.Tensor]]:
        """In turn: at a new address, in the same object with its version unchanged, at a reused address."""
        self._calls += 1
        key, turn = repr(shape), self._calls % 4
        if turn == 1:
            tensors = self._copies(shape, slot)
        elif key not in self._buffers:
            tensors = self._buffers[key] = self._copies(shape, slot)
        else:
            tensors = self._buffers[key]
            for tensor, view in zip(tensors, layout.views(shape, self._mailbox.inputs[slot]), strict=True):
                tensor.data.copy_(view)
            if turn == 0:
                tensors = [tensor.detach() for tensor in tensors]
        return layout.rebuild(shape, iter(tensors).__next__), tensors

    def _copies(self, shape: layout.Layout, slot: int) -> list[torch.Tensor]:
        return [
            x.to(self._reference.device, copy=True) for x in layout.views(shape, self._mailbox.inputs[slot])
        ]

    def _post(
        self, output: Any, shape: layout.Layout, inputs: list[torch.Tensor], slot: int
    ) -> tuple[layout.Layout, list[tuple[torch.Tensor, torch.Tensor]]]:
        """Snapshots the outputs and what became of the inputs. Returns the outputs that must stay valid."""
        found, outputs = layout.describe(output, result=True)
        if layout.size(found) > len(self._mailbox.outputs[slot]):
            return found, []
        layout.write(found, outputs, self._mailbox.outputs[slot])
        layout.write(shape, inputs, self._mailbox.inputs[slot])
        ours = {x.untyped_storage().data_ptr() for x in inputs}
        pairs = zip(outputs, layout.views(found, self._mailbox.outputs[slot]), strict=True)
        return found, [pair for pair in pairs if pair[0].untyped_storage().data_ptr() not in ours]

    def _parameter_names(self) -> set[str]:
        return set(dict(self._reference.model(given_weights=False).named_parameters(remove_duplicate=False)))

    def _changed_switch(self) -> str | None:
        for name, value in switches().items():
            if value not in (self._switches[name], self._left[name]):
                return f"it leaves the global setting {name} at {value} (it was {self._switches[name]})"
        return None


def _hide_burnish() -> None:
    """A Program that imports Burnish fails here, as it would for the user who ships it."""
    modules: dict[str, Any] = sys.modules
    for name in [name for name in modules if name.startswith("burnish.")]:
        del modules[name]
    modules["burnish"] = None


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
