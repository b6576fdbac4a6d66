"""Runs in a trusted worker: holds a Problem's probes, hands out their inputs and checks the answers."""

import copy
import functools
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from burnish.calls.keywords import invoke
from burnish.core.errors import ProblemError
from burnish.core.papers import PAPER_CHECKS, PaperCheck
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import WEIGHTS, Problem
from burnish.core.settings import JudgeSettings
from burnish.judge import layout, weights
from burnish.judge.allclose import Allclose
from burnish.judge.compared import Comparer
from burnish.judge.conduct import Conduct
from burnish.judge.defects import Auditor
from burnish.judge.inputs import KINDS, Inputs, free_tensors, unheld, with_used_buffers
from burnish.judge.mailbox import Mailbox
from burnish.judge.marking import Marker
from burnish.judge.mode import reference_under
from burnish.judge.plan import Sizes
from burnish.judge.probes import Oracle
from burnish.judge.switches import switches
from burnish.problems.reference import seed_everything
from burnish.problems.variation import checked_lookups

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
        self._conduct = Conduct()
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        with self._reference.blame("forward"):
            result = self._conduct.watch(model, inputs, self._reference.device)
        shape, outputs = layout.describe(result, result=True)
        peak_bytes = torch.cuda.max_memory_allocated() if self._on_gpu else 0
        self._require_supported(shape, "forward returns")
        taken, returned = layout.size(inputs.layout), layout.size(shape)
        weight_bytes = sum(x.nbytes for x in model.parameters())
        buffer_bytes = sum(x.nbytes for x in model.buffers() if x.layout == torch.strided)
        working_bytes = peak_bytes - weight_bytes - buffer_bytes - taken
        self._sizes = Sizes(
            taken,
            returned,
            weight_bytes,
            call_bytes=max(working_bytes, taken + returned * (1 if self._on_gpu else 2)),
            fewest=min((x.numel() for x in outputs if x.numel()), default=1),
            examples=len(self._reference.bucket.examples),
            buffer_bytes=buffer_bytes,
        )
        found = {
            "inputs": layout.show_arguments(inputs.layout),
            "outputs": [layout.show(item) for _, item in layout.leaves(shape)],
            "state": self._conduct.state,
            "sizes": to_plain(self._sizes),
        }
        del model, inputs, result, outputs
        self._release()
        return found

    def prepare(self, keep_bytes: int | None = None, mailboxes: int = 1) -> dict[str, Any]:
        """With `keep_bytes` it is lean: no input, and no larger expected output, stays on the device."""
        self._probes: list[list[Any]] = []
        self._keep_bytes = keep_bytes
        if keep_bytes is not None and self._on_gpu:
            # A small tensor that is cut from a freed block of gigabytes would keep all of it reserved.
            torch._C._accelerator_setAllocatorSettings("max_split_size_mb:512")
        check = PAPER_CHECKS.get(self._settings.protocol)
        found, model = self._prepare_as_in(check) if check else self._prepare_by_contract()
        self._release()
        audit = None
        if self._reference.problem.kind != "region":
            audit = Auditor(self._probes, self._conduct, model, self._model_again).audit(
                by_contract=not check
            )
        del model
        self._release()
        self._mailboxes = [self._new_mailbox(box) for box in range(mailboxes)]
        self._marker = Marker(by_contract=not check)
        counts = [len(probes) for probes in self._probes]
        opened = {"probes": counts, "mailboxes": [x.address for x in self._mailboxes], "switches": switches()}
        return found | opened | {"audit": to_plain(audit), "in_place": bool(self._reference.builds_in_place)}

    def _prepare_by_contract(self) -> tuple[dict[str, Any], nn.Module]:
        pooled, draws = self._sizes.pooled, self._draws(self._sizes.draws)
        free = free_tensors(draws[0], draws[min(1, len(draws) - 1)])
        files: list[str] = []
        powerful, notes, repeats, given = [], [], True, None
        for name, state in self._weight_sets(draws[0], free).items():
            # A Region's values may be too small to matter to the model, which is checked with it anyway.
            build, is_whole = (
                functools.partial(self._model_with, state),
                self._reference.problem.kind != "region",
            )
            oracle: Oracle | Comparer = Oracle(build, self._settings, is_whole, self._keep_bytes)
            given = oracle.model if given is None else given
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
            del oracle  # Its float64 weights go before the next ones are built.
        if self._reference.compare:
            notes.append(
                "Outputs were judged by the Problem's compare function, not by the accuracy contract."
            )
        self._conduct.repeats, self._conduct.has_power = repeats, any(powerful)
        assert given is not None
        return {
            "weight_files": files,
            # Only where outputs depend on inputs can a stale answer be caught while it is timed.
            "timed": powerful.index(True) if any(powerful) else 0,
            "notes": notes,
            "unverifiable": self._conduct.why_unverifiable(),
        }, given

    def _prepare_as_in(self, check: PaperCheck) -> tuple[dict[str, Any], nn.Module]:
        model, file = self._reference.model(), None
        if WEIGHTS in self._reference.problem.files:  # No seed gives these.
            save_file(weights.snapshot(model), file := str(Path.cwd() / "weights0.safetensors"))
        draws = self._draws(max(0, check.draws - len(self._reference.bucket.examples)))
        oracle = Allclose(model, self._settings, self._keep_bytes)
        with self._reference.blame("forward"):
            self._probes.append(probes := [oracle.probe(inputs) for inputs in draws])
            doubt, notes = oracle.why_unverifiable(probes), oracle.notes(probes)
        if self._reference.compare:
            notes.append(f"{check.paper}'s check took the place of the Problem's compare function.")
        self._conduct.repeats = doubt is None
        return {"weight_files": [file], "timed": 0, "notes": notes, "unverifiable": doubt}, model

    def stage(self, box: int, weights: int, probes: list[int]) -> list[layout.Layout]:
        """Puts one probe's inputs in each slot."""
        chosen = [self._probes[weights][index] for index in probes]
        for probe, memory in zip(chosen, self._mailboxes[box].inputs, strict=False):
            layout.write(probe.inputs.layout, probe.inputs.tensors(), memory)
        if self._on_gpu:
            torch.cuda.synchronize()
        self._release(if_lean=True)
        return [probe.inputs.layout for probe in chosen]

    def check(
        self, box: int, weights: int, probes: list[int], layouts: list[layout.Layout]
    ) -> dict[str, Any]:
        """Compares what the slots hold now, then wipes it, so that no Program can read another's answer."""
        chosen = [self._probes[weights][index] for index in probes]
        found = self._marker.mark(self._mailboxes[box], chosen, layouts)
        self._release(if_lean=True)
        return found

    def _draws(self, count: int) -> list[Inputs]:
        """The user's examples as they are, then fresh draws. Odd and even seeds pad masks at either end."""
        draws = [self._draw(2 * secrets.randbits(62) + i % 2) for i in range(count)]
        if examples := list(map(self._inputs, self._reference.examples())):
            model = self._reference.model()
            if self._reference.problem.kind == "region":
                with self._reference.blame("forward"):
                    draws = with_used_buffers(model, examples[0], draws)
            return examples + [inputs for inputs in draws if _runs(model, inputs)]
        self._conduct.fixed_inputs = len(draws) > 1 and all(map(draws[0].equals, draws[1:]))
        return draws

    def _draw(self, seed: int) -> Inputs:
        inputs = self._inputs(self._reference.draw(seed))
        return inputs if self._keep_bytes is None else unheld(inputs, self._reference, seed)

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

    def _model_again(self, reseeded: bool) -> nn.Module:
        if not reseeded:
            return self._reference.model()
        other = copy.copy(self._reference)
        other.problem = replace(other.problem, seed=secrets.randbits(62))
        return other.model(given_weights=False)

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

    def _new_mailbox(self, box: int) -> Mailbox:
        probes = [probe for probes in self._probes for probe in probes]
        input_bytes = max(layout.size(probe.inputs.layout) for probe in probes)
        output_bytes = max(layout.size(probe.layout) for probe in probes)
        output_bytes *= 2 if self._reference.compare else 1  # It may accept a longer list of boxes.
        device, slots = self._reference.device, self._sizes.slots
        return Mailbox.create(f"mailbox{box}", device, slots, input_bytes, output_bytes or 256)

    def _release(self, if_lean: bool = False) -> None:
        if self._on_gpu and not (if_lean and self._keep_bytes is None):
            torch.cuda.empty_cache()


def _runs(model: nn.Module, inputs: Inputs) -> bool:
    try:
        with checked_lookups(model):
            invoke(model, inputs.arguments(inputs.copies()))
    except torch.OutOfMemoryError:
        raise
    except Exception:  # A variation on an example may break a rule that only the model knows.
        return False
    return True
