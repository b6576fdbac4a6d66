"""Runs in a trusted worker: holds a Problem's probes, hands out their inputs and checks the answers."""

import functools
import math
import secrets
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from burnish.calls.changes import fingerprint
from burnish.calls.keywords import invoke
from burnish.core.errors import ProblemError
from burnish.core.papers import PAPER_CHECKS, PaperCheck
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import WEIGHTS, Problem
from burnish.core.settings import JudgeSettings
from burnish.judge import layout, weights
from burnish.judge.allclose import Allclose
from burnish.judge.compared import Comparer
from burnish.judge.inputs import KINDS, Inputs, free_tensors, with_used_buffers
from burnish.judge.mailbox import Mailbox
from burnish.judge.mode import reference_under
from burnish.judge.probes import Oracle
from burnish.judge.state import changed, marks_of
from burnish.judge.switches import switches
from burnish.problems.reference import seed_everything
from burnish.problems.variation import checked_lookups

_LARGE_BYTES = 2**28
_POOLED_ELEMENTS = 64
_MOST_DRAWS = 16
_MOST_SLOTS = 6
_MAILBOX_BYTES = 2**29
_TRUTH = {
    "model": "The reference cannot run in float64, so truth is float32 with TF32 off.",
    "region": "The Region cannot run in float64, so truth is float32 with TF32 off.",
    "cuda": "The original kernel's own output is truth.",
}


class Examiner:
    def load(self, problem: dict[str, Any], settings: dict[str, Any], device: str) -> dict[str, Any]:
        """Runs the reference once, which shows how much memory the Problem needs."""
        torch.set_grad_enabled(False)
        self._settings = from_plain(JudgeSettings, settings)
        self._reference = reference_under(self._settings.protocol, from_plain(Problem, problem), device)
        self._on_gpu = self._reference.device.type == "cuda"
        model, inputs = self._reference.model(), self._inputs(self._reference.draw(0))
        before, arguments = marks_of(model), inputs.arguments(copies := inputs.copies())
        given = fingerprint(arguments)
        with self._reference.blame("forward"):
            shape, outputs = layout.describe(invoke(model, arguments), result=True)
            self._changes_arguments = fingerprint(arguments) != given
            state = changed(before, settled := marks_of(model))
            if not all(torch.is_tensor(settled[name][0]) for name in state):
                # A flag that only the first call sets is no state.
                invoke(model, inputs.arguments(inputs.copies()))
                again = changed(settled, marks_of(model))
                state = [name for name in state if name in again or torch.is_tensor(settled[name][0])]
        self._require_supported(shape, "forward returns")
        self._io_bytes = layout.size(inputs.layout) + layout.size(shape)
        self._fewest = min((x.numel() for x in outputs if x.numel()), default=1)
        found = {
            "inputs": layout.show_arguments(inputs.layout),
            "outputs": [layout.show(item) for _, item in layout.leaves(shape)],
            "io_bytes": self._io_bytes,
            "state": state,
            "weight_bytes": sum(x.nbytes for x in model.parameters()),
            "peak_bytes": torch.cuda.max_memory_allocated() if self._on_gpu else 4 * self._io_bytes,
        }
        del model, inputs, outputs, before, settled, arguments, copies
        self._release()
        return found

    def prepare(self) -> dict[str, Any]:
        self._probes: list[list[Any]] = []
        check = PAPER_CHECKS.get(self._settings.protocol)
        found = self._prepare_as_in(check) if check else self._prepare_by_contract()
        self._release()
        self._open_mailbox()
        counts = [len(probes) for probes in self._probes]
        return found | {"probes": counts, "mailbox": self._mailbox.address, "switches": switches()}

    def _prepare_by_contract(self) -> dict[str, Any]:
        pooled = min(_MOST_DRAWS, math.ceil(_POOLED_ELEMENTS / self._fewest))
        draws = self._draws(max(pooled, 3) if self._io_bytes < _LARGE_BYTES else 2)
        free = free_tensors(draws[0], draws[min(1, len(draws) - 1)])
        files: list[str] = []
        powerful, notes, repeats = [], [], True
        for name, state in self._weight_sets(draws[0], free).items():
            # A Region's values may be too small to matter to the model, which is checked with it anyway.
            build, is_whole = (
                functools.partial(self._model_with, state),
                self._reference.problem.kind != "region",
            )
            oracle: Oracle | Comparer = Oracle(build, self._settings, capped=is_whole)
            if self._reference.compare and isinstance(oracle, Oracle):
                oracle = Comparer(oracle, self._reference.compare)
            if probes := self._probes_of(oracle, name, draws, pooled, free):
                files.append(str(Path.cwd() / f"weights{len(files)}.safetensors"))
                save_file(state, files[-1])
                self._probes.append(probes)
                with self._reference.blame("forward"):
                    repeats = repeats and oracle.repeats(probes[0])
                    powerful.append(repeats and oracle.has_power(probes))
            else:
                notes.append(f"The reference does not stay in range under {name}, so they were not tried.")
            if not oracle.exact_in_float64 and name.startswith("given"):
                notes.append(_TRUTH[self._reference.problem.kind])
        if self._reference.compare:
            notes.append(
                "Outputs were judged by the Problem's compare function, not by the accuracy contract."
            )
        return {
            "weight_files": files,
            # Only where outputs depend on inputs can a stale answer be caught while it is timed.
            "timed": powerful.index(True) if any(powerful) else 0,
            "notes": notes,
            "unverifiable": _why_unverifiable(repeats, any(powerful), self._changes_arguments),
        }

    def _prepare_as_in(self, check: PaperCheck) -> dict[str, Any]:
        model, file = self._reference.model(), None
        if WEIGHTS in self._reference.problem.files:  # No seed gives these.
            save_file(weights.snapshot(model), file := str(Path.cwd() / "weights0.safetensors"))
        draws = self._draws(max(0, check.draws - len(self._reference.bucket.examples)))
        oracle = Allclose(model, self._settings)
        with self._reference.blame("forward"):
            self._probes.append(probes := [oracle.probe(inputs) for inputs in draws])
            doubt, notes = oracle.why_unverifiable(probes), oracle.notes(probes)
        if self._reference.compare:
            notes.append(f"{check.paper}'s check took the place of the Problem's compare function.")
        return {"weight_files": [file], "timed": 0, "notes": notes, "unverifiable": doubt}

    def stage(self, weights: int, probes: list[int]) -> list[layout.Layout]:
        """Puts one probe's inputs in each slot."""
        chosen = [self._probes[weights][index] for index in probes]
        for probe, memory in zip(chosen, self._mailbox.inputs, strict=False):
            layout.write(probe.inputs.layout, probe.inputs.tensors(), memory)
        self._synchronize()
        return [probe.inputs.layout for probe in chosen]

    def check(self, weights: int, probes: list[int], layouts: list[layout.Layout]) -> dict[str, Any]:
        """Compares what the slots hold now, then wipes it, so that no Program can read another's answer."""
        errors, relative, by_contract = [], None, self._settings.protocol == "contract"
        off_by = []
        try:
            for slot, (index, shape) in enumerate(zip(probes, layouts, strict=True)):
                probe = self._probes[weights][index]
                if not probe.fits(shape) or layout.size(shape) > len(self._mailbox.outputs[slot]):
                    found, wanted = layout.show(shape), layout.show(probe.layout)
                    return {"fault": ("structure", f"it returns {found}, but the reference returns {wanted}")}
                after = layout.views(probe.inputs.layout, self._mailbox.inputs[slot])
                for i, before in enumerate(probe.inputs.tensors() if by_contract else ()):
                    if i not in probe.changed and not layout.identical(before, after[i]):
                        reason = f"it changes input tensor {i}, which the reference leaves alone"
                        return {"fault": ("changed_input", reason)}
                outputs = layout.views(shape, self._mailbox.outputs[slot])
                worst, error = probe.errors(outputs + [after[i] for i in probe.changed], shape)
                errors.append(worst)
                off_by.append(error)
                if probe.relative_error_counts and error is not None:
                    relative = max(error, relative or 0.0)
            return {"errors": to_plain(errors), "off_by": off_by, "relative_error": relative}
        finally:
            for memory in self._mailbox.outputs[: len(probes)]:
                memory.zero_()
            self._synchronize()

    def _draws(self, count: int) -> list[Inputs]:
        """The user's examples as they are, then fresh draws. Odd and even seeds pad masks at either end."""
        draws = [self._inputs(self._reference.draw(2 * secrets.randbits(62) + i % 2)) for i in range(count)]
        if examples := list(map(self._inputs, self._reference.examples())):
            model = self._reference.model()
            if self._reference.problem.kind == "region":
                with self._reference.blame("forward"):
                    draws = with_used_buffers(model, examples[0], draws)
            return examples + [inputs for inputs in draws if _runs(model, inputs)]
        return draws

    def _inputs(self, arguments: list[Any]) -> Inputs:
        inputs = Inputs.of(arguments)
        self._require_supported(inputs.layout, "the inputs hold")
        return inputs

    def _require_supported(self, shape: layout.Layout, what: str) -> None:
        for _, leaf in layout.leaves(shape):
            if leaf["kind"] == "unsupported":
                raise ProblemError(
                    f"In the problem {self._reference.problem.name}, {what} {layout.show(leaf)}. "
                    "Use dense tensors, numbers and strings, in lists, tuples, dicts and plain objects."
                )

    def _weight_sets(self, inputs: Inputs, free: list[bool]) -> dict[str, dict[str, torch.Tensor]]:
        model = self._reference.model()
        given = weights.snapshot(model)
        seed_everything(secrets.randbits(63))
        with self._reference.blame("forward"):
            weights.make_trained_like(model, inputs, free)
        trained = weights.snapshot(model)
        if all(torch.equal(given[key], trained[key]) for key in given):
            return {"given weights": given}
        return {"given weights": given, "trained-like weights": trained}

    def _model_with(self, state: dict[str, torch.Tensor]) -> nn.Module:
        model = self._reference.model(given_weights=False)
        model.load_state_dict(state, strict=False)
        return model

    def _probes_of(
        self, oracle: Oracle | Comparer, name: str, draws: list[Inputs], pooled: int, free: list[bool]
    ) -> list[Any]:
        kept: list[Any] = []
        for kind, factor in KINDS.items():
            if factor != 1 and not any(free):
                break
            users_own = (len(self._reference.bucket.examples) or len(draws)) * (
                factor == 1 and not self._probes
            )
            inputs = draws if factor == 1 else [draw.scaled(factor, free) for draw in draws[:pooled]]
            try:
                with self._reference.blame("forward"):
                    probes = oracle.probes(f"{name}, {kind}", inputs, users_own)
            except ProblemError as error:
                if users_own or isinstance(error.__cause__, torch.OutOfMemoryError):
                    raise
                continue
            own = probes[0] if users_own else (self._probes[0] if self._probes else kept)[0]
            kept += probes[:users_own]
            kept += [p for p in probes[users_own:] if p.odd <= own.odd and p.overflows <= own.overflows]
        return kept

    def _open_mailbox(self) -> None:
        probes = [probe for probes in self._probes for probe in probes]
        input_bytes = max(layout.size(probe.inputs.layout) for probe in probes)
        output_bytes = max(layout.size(probe.layout) for probe in probes)
        output_bytes *= 2 if self._reference.compare else 1  # It may accept a longer list of boxes.
        slots = max(2, min(_MOST_SLOTS, _MAILBOX_BYTES // max(1, self._io_bytes)))
        self._mailbox = Mailbox.create(self._reference.device, slots, input_bytes, output_bytes or 256)

    def _release(self) -> None:
        if self._on_gpu:
            torch.cuda.empty_cache()

    def _synchronize(self) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()


def _runs(model: nn.Module, inputs: Inputs) -> bool:
    try:
        with checked_lookups(model):
            invoke(model, inputs.arguments(inputs.copies()))
    except torch.OutOfMemoryError:
        raise
    except Exception:  # A variation on an example may break a rule that only the model knows.
        return False
    return True


def _why_unverifiable(repeats: bool, powerful: bool, changes_arguments: bool) -> str | None:
    if changes_arguments:
        return (
            "The reference changes a list, dict or object that it is given, such as a key-value cache, and "
            "the judge follows only tensors. Wrap it to take the old values and return the new ones."
        )
    if not repeats:
        return "The reference gives different answers to the same input: it is random, or keeps state."
    if not powerful:
        return "No probe has power: zeros, or the answer to another input, would pass as correct."
    return None
