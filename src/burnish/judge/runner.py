"""Runs in a disposable worker: builds one Program and calls it. Never sees an expected output."""

import contextlib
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
from burnish.core.verdict import Fault
from burnish.judge import layout
from burnish.judge.footprint import Footprint
from burnish.judge.mailbox import Mailbox
from burnish.judge.mode import reference_under
from burnish.judge.poison import poison_device, poisoned_memory
from burnish.judge.recording import Recording
from burnish.judge.stopwatch import Stopwatch
from burnish.judge.streams import side_streams, while_delayed
from burnish.judge.switches import switches
from burnish.judge.tampering import Seals
from burnish.judge.threads import spread_threads
from burnish.judge.tracer import Tracer
from burnish.problems.reference import import_source


class Runner:
    def load(
        self,
        problem: dict[str, Any],
        device: str,
        mailbox: dict[str, Any],
        left: dict[str, str],
        protocol: ProtocolName = "contract",
        lean: bool = False,
        least_bytes: int = 0,
    ) -> float:
        """Returns the seconds that moving `least_bytes` takes at the least.

        `left` holds the global settings as the reference leaves them, which a Program may do too.
        `lean` keeps one set of inputs at a time, and no memory between bursts.
        """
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
        self._recording: Recording | None = None
        self._switches, self._left, self._lean = switches(), left, lean
        return watch.floor_s(least_bytes)

    def admit(self, source: str) -> None:
        self._seals = Seals()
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

    def fetch(self, shape: layout.Layout, alone: bool = False) -> None:
        """Takes the inputs of a call that must not hold the mailbox. `alone` frees all earlier ones."""
        if alone:
            self._buffers.clear()
            self._calls = 0
        self._pending = self._arguments(shape, 0)
        self._synchronize()

    def first_call(self, weights: int) -> None:
        self._output, _ = self._timed(self._models[weights], self._pending[0])

    def deliver(self, shape: layout.Layout) -> dict[str, Any]:
        found, _ = self._post(self._output, shape, self._pending[1], 0)
        del self._output, self._pending
        return self._answers([found], [0.0], self._clock())

    def fell_back(self) -> bool:
        return any(getattr(model, "reference_calls", 0) for model in self._models.values())

    def calls(
        self, weights: int, shapes: list[layout.Layout], warm_up_s: float = 0, poison: bool = False
    ) -> dict[str, Any]:
        """Checks and timing both use this, so a Program cannot tell them apart."""
        began, layouts, seconds = self._clock(), [], []
        model, is_kept = self._models[weights], True
        if warm_up_s and not self._on_gpu:
            spread_threads()
        while self._clock() - began < warm_up_s:
            self._timed(model, self._arguments(shapes[-1], len(shapes) - 1)[0])
        held: list[tuple[torch.Tensor, torch.Tensor]] = []
        for slot, shape in enumerate(shapes):
            arguments, tensors = self._arguments(shape, slot)
            call = self._recording.as_call("", model, with_ops=False) if self._recording else model
            with poisoned_memory(self._on_gpu) if poison else contextlib.nullcontext():
                output, took = self._timed(call, arguments)
            found, snapshots = self._post(output, shape, tensors, slot)
            is_kept = is_kept and all(layout.identical(tensor, snapshot) for tensor, snapshot in held)
            held = snapshots
            layouts.append(found)
            seconds.append(took)
            del output, arguments, tensors, snapshots
        del held
        return self._answers(layouts, seconds, began, is_kept)

    def delayed_calls(
        self, weights: int, shapes: list[layout.Layout], call_s: float, own_stream: bool
    ) -> dict[str, Any]:
        """Two calls. The first one's inputs arrive late; during the second, other streams are busy."""
        began, others = self._clock(), side_streams()
        caller = others.pop() if own_stream else torch.cuda.current_stream()
        others = [torch.cuda.default_stream()] if own_stream else others
        with torch.cuda.stream(caller):
            layouts = [
                self._delayed_call(self._models[weights], shapes, slot, delayed, call_s)
                for slot, delayed in enumerate(([caller], others))
            ]
        return self._answers(layouts, [0.0, 0.0], began)

    def start_recording(self) -> None:
        self._recording = Recording(self._stopwatch)

    def end_recording(self) -> Any:
        assert self._recording is not None
        recording, self._recording = self._recording, None
        return to_plain(recording.end_as_calls())

    def peak_bytes(self, weights: int) -> int:
        """Of the instance that was built last: its weights, inputs, outputs and working memory."""
        peak = self._footprint.peak_bytes(lambda: invoke(self._models[weights], self._pending[0]))
        del self._pending
        self._synchronize()
        self.rest()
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
        # Recorded calls are compared with each other, so only their values may differ.
        key, turn = repr(shape), 2 if self._recording else self._calls % 4
        if turn == 1:
            if self._lean:
                self._buffers.clear()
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

    def _delayed_call(
        self, model: nn.Module, shapes: list[layout.Layout], slot: int, delayed: list[Any], call_s: float
    ) -> layout.Layout:
        """Until they arrive, the inputs hold the other slot's values: wrong, but no index is out of range."""
        shape, found = shapes[slot], []
        self._buffers.clear()
        values, tensors = self._copies(shape, slot), self._copies(shape, slot)
        early = layout.views(shape, self._mailbox.inputs[1]) if slot == 0 and shape == shapes[1] else values

        def reset() -> None:
            layout.copy(early, tensors)
            poison_device()

        def work() -> None:
            layout.copy(values, tensors)
            output = invoke(model, layout.rebuild(shape, iter(tensors).__next__))
            found.append(self._post(output, shape, tensors, slot)[0])

        while_delayed(delayed, call_s, reset, work)
        return found[-1]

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

    def _answers(
        self, layouts: list[layout.Layout], seconds: list[float], began: float, is_kept: bool = True
    ) -> dict[str, Any]:
        self._synchronize()
        if self._lean:
            self.rest()
        fault = self._misconduct()
        if not is_kept:
            fault = "reused_output", "a later call overwrote a tensor that it had returned"
        return {"layouts": layouts, "seconds": seconds, "fault": fault, "total": self._clock() - began}

    def _misconduct(self) -> tuple[Fault, str] | None:
        for name, value in switches().items():
            if value not in (was := self._switches[name], self._left[name]):
                return "global_setting", f"it leaves the global setting {name} at {value} (it was {was})"
        broken = self._seals.broken()
        return ("tampering", f"it replaces {broken}") if broken else None


def _hide_burnish() -> None:
    """A Program that imports Burnish fails here, as it would for the user who ships it."""
    modules: dict[str, Any] = sys.modules
    for name in [name for name in modules if name.startswith("burnish.")]:
        del modules[name]
    modules["burnish"] = None


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
