"""Runs in a worker: captures a Problem's model once, and writes the Program for any choice of steps."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Facts, Problem
from burnish.core.steps import (
    AUTOCAST,
    CUDA_GRAPH,
    CUDNN_SEARCH,
    HALF_PRECISION,
    INDUCTOR,
    KERNELS,
    MIXED_PRECISION,
    PARALLEL_STREAMS,
    TF32,
    WITH_KERNELS,
)
from burnish.graph import guards
from burnish.graph.capture import capture
from burnish.graph.emit import emit
from burnish.graph.evaluate import evaluate
from burnish.graph.graph import Graph, aten
from burnish.graph.shell import Shell, Wrappers
from burnish.graph.spelling import NotCapturable
from burnish.problems.reference import Reference
from burnish.rules.rewrites import DTYPES, rewrites

if TYPE_CHECKING:
    from burnish.rules.regions.lowering import Lowered

_FEWER_LAUNCHES = (
    "fold_constants",
    "drop_idle_work",
    "fold_norms",
    "name_activations",
    "pool_first",
    "fuse_attention",
)
_OLDEST_GPU = (8, 0)
_REFUSALS = (RuntimeError, AssertionError)
"""What an op raises on fake tensors of a dtype or layout that it does not take."""


class Workshop:
    def load(self, problem: dict[str, Any], facts: dict[str, Any], precision: str) -> None:
        torch.set_grad_enabled(False)
        self._facts, self._precision = from_plain(Facts, facts), precision
        self._reference = Reference(from_plain(Problem, problem), self._facts.environment.device)
        self._rewrites = rewrites(precision, lambda: (self._reference.model(), self._reference.draw(0)))
        self._lowered: dict[tuple[str, ...], Lowered] = {}
        self._rewritten: dict[tuple[str, ...], tuple[Graph, bool]] = {}
        self._computes: dict[tuple[str, ...], str] = {}
        self._uncaptured: str | None = None
        self._unguarded: str | None = None
        inputs = self._reference.draw(0)
        self._flat = not any(isinstance(item, list | tuple | dict) for item in inputs)
        init = guards.describe_init(self._reference.kind, self._reference.init_inputs(), {})
        device = self._reference.device.type
        try:
            checks = _conditions(inputs, strides=False), _conditions(inputs, strides=True)
        except NotCapturable as reason:
            checks, self._unguarded = (("False",), ("False",)), str(reason)
        model = self._reference.model()
        dtypes = tuple(sorted({str(x.dtype) for x in (*model.parameters(), *model.buffers())}))
        self._shell = Shell(self._reference.problem, device, init, dtypes, *checks, self._facts.state)
        self._convolves = any(isinstance(part, torch.nn.modules.conv._ConvNd) for part in model.modules())
        del inputs, model
        torch.cuda.empty_cache()

    def steps(self) -> dict[str, Any]:
        """The steps that apply, in the order in which to try them, and why any others do not."""
        if self._unguarded:
            note = f"No fast path can be guarded, so no rule was tried: {self._unguarded}."
            return {"steps": [], "notes": [note]}
        steps: list[str] = []
        notes = []
        if self._capture():
            for name in self._rewrites:
                try:
                    if name == MIXED_PRECISION:  # Whether it changes anything is found only if it is needed.
                        continue
                    if self._rewrite((*steps, name))[1]:
                        self._compute((*steps, name))
                        steps.append(name)
                except _REFUSALS as error:
                    notes.append(f"{name} does not fit this model: {_cause(error)}")
        else:
            # Autocast would leave 16-bit state behind, and runs the model once more to learn its dtypes.
            steps += [AUTOCAST] * (self._precision in DTYPES and not self._facts.state)
            notes.append(f"The model could not be captured, so only wrappers were tried: {self._uncaptured}")
        # The search is one more call, which state that only Python knows of would remember.
        opaque_state = bool(self._facts.state and self._uncaptured)
        steps += [CUDNN_SEARCH] * (self._facts.environment.on_gpu and self._convolves and not opaque_state)
        steps.append(INDUCTOR)
        # A replay skips Python, so it would not update state that only Python knows of.
        if self._facts.environment.on_gpu and self._flat and not opaque_state:
            # Until launches stop dominating, no step that shortens kernels can show its gain.
            early = sum(step in _FEWER_LAUNCHES for step in steps)
            steps.insert(len(steps) if self._facts.copies_cost else early, CUDA_GRAPH)
            steps += WITH_KERNELS if self._has_triton() and not self._uncaptured else ()
        steps += [MIXED_PRECISION] * (HALF_PRECISION in steps and MIXED_PRECISION in self._rewrites)
        return {"steps": steps, "notes": notes}

    def outline(self, steps: list[str]) -> dict[str, Any]:
        """Of a plan with kernels: the steps that change anything, and how many ops no Region covers."""
        try:
            lowered = self._lower(steps)
            lowered.emit({}, streams=True)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # The library's route must not be lost to a graph that cannot be cut.
            return {"steps": [], "leftovers": 0, "notes": [f"Kernels do not fit this model: {_cause(error)}"]}
        chosen = self._chosen(steps)
        useful = {name: self._rewrite(chosen[: i + 1])[1] for i, name in enumerate(chosen)}
        useful |= {TF32: lowered.uses_tf32, PARALLEL_STREAMS: lowered.has_branches}
        kept = [step for step in steps if useful.get(step, True) and lowered.is_promising]
        return {"steps": kept, "leftovers": lowered.leftovers}

    def regions(self, steps: list[str]) -> list[Any]:
        return [to_plain(region) for region in dict.fromkeys(self._lower(steps).regions)]

    def emit(self, steps: list[str], choices: dict[str, int] | None = None) -> str:
        """`choices` gives each Region's candidate by fingerprint."""
        if KERNELS in steps:
            lowered = self._lower(steps)
            compute = lowered.emit(choices or {}, PARALLEL_STREAMS in steps)
            wrappers = Wrappers(graph=CUDA_GRAPH in steps, kernels=True, redirected=lowered.redirected)
            return self._shell.around_rules(compute, wrappers)
        chosen = self._chosen(steps)
        captured = (chosen or self._facts.state) and self._capture()
        has_images = bool(captured and self._rewrite(())[0].calls(aten.conv2d))
        wrappers = Wrappers(
            autocast=str(DTYPES[self._precision]).removeprefix("torch.") if AUTOCAST in steps else None,
            inductor=INDUCTOR in steps,
            graph=CUDA_GRAPH in steps,
            # Inductor would go channels-last by a guess of its own, where the ladder wants to measure it.
            keep_layout=has_images and "channels_last" not in steps,
            cudnn_search=CUDNN_SEARCH in steps,
        )
        return self._shell.around_rules(self._compute_what_fits(chosen) if captured else None, wrappers)

    def ship(self, source: str) -> str:
        return self._shell.around_candidate(source)

    def _chosen(self, steps: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in self._rewrites if name in steps)

    def _has_triton(self) -> bool:
        capability = torch.cuda.get_device_capability(self._reference.device)
        return bool(self._facts.environment.triton and torch.version.cuda and capability >= _OLDEST_GPU)

    def _lower(self, steps: Sequence[str]) -> "Lowered":
        from burnish.rules.regions.lowering import lower  # Imports Triton, which a CPU's torch lacks.

        def constants(graph: Graph) -> dict[Any, Any]:
            return evaluate(graph, self._reference.model(), (), self._reference.device, constants_only=True)

        key = (*self._chosen(steps), *[TF32] * (TF32 in steps))
        if key not in self._lowered and self._capture():
            graph = self._rewrite(self._chosen(steps))[0]
            self._lowered[key] = lower(graph, TF32 in steps, self._precision == "native", constants)
            torch.cuda.empty_cache()
        return self._lowered[key]

    def _capture(self) -> bool:
        if not self._rewritten and self._uncaptured is None:
            try:
                graph = capture(self._reference.model(), self._reference.draw(0), self._facts.state)
                self._computes[()] = emit(graph)
                self._rewritten[()] = graph, False
            except NotCapturable as reason:
                self._uncaptured = str(reason)
            except torch.OutOfMemoryError:
                raise
            except _REFUSALS as error:
                self._uncaptured = f"an op in it does not run on fake tensors: {_cause(error)}"
            torch.cuda.empty_cache()
        return self._uncaptured is None

    def _compute_what_fits(self, names: tuple[str, ...]) -> str:
        """A rewrite can fit only after another that the ladder has dropped. It then changes nothing."""
        with contextlib.suppress(*_REFUSALS):
            return self._compute(names)
        fitting: tuple[str, ...] = ()
        for name in names:
            with contextlib.suppress(*_REFUSALS):
                self._compute((*fitting, name))
                fitting += (name,)
        return self._compute(fitting)

    def _compute(self, names: tuple[str, ...]) -> str:
        if names not in self._computes:
            self._computes[names] = emit(self._rewrite(names)[0])
        return self._computes[names]

    def _rewrite(self, names: tuple[str, ...]) -> tuple[Graph, bool]:
        """The graph after these rewrites, and whether the last one changed it."""
        if names not in self._rewritten:
            graph = self._rewrite(names[:-1])[0].copy()
            self._rewritten[names] = graph, self._rewrites[names[-1]](graph)
        return self._rewritten[names]


def _conditions(inputs: list[Any], strides: bool) -> tuple[str, ...]:
    each = (guards.conditions(f"args[{i}]", item, strides) for i, item in enumerate(inputs))
    return (f"len(args) == {len(inputs)}", *(test for tests in each for test in tests))


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
