"""The `torch.compile` backend named "burnish". It uses the rules only."""

import contextlib
import functools
import re
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from burnish.api.config import settings_from
from burnish.api.optimize_module import optimize
from burnish.calls.packing import tensors_in
from burnish.core.errors import BurnishError, UsageError
from burnish.core.problem import EXAMPLES, WEIGHTS
from burnish.problems.live.lifted import Lifted
from burnish.workers.scratch import removed_if_killed

_OPTIONS = ("precision", "atol", "rtol", "max_time")
_LEAST_OPS = 3
_MOST_INSTANCES = 256
_GRAPHS: "weakref.WeakSet[_Compiled]" = weakref.WeakSet()


def backend(
    gm: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Optimizes at the first call, which has real values and lies outside Dynamo's tracing."""
    options = dict(options or {})
    if mode not in (None, "default"):
        raise UsageError(f"The burnish backend has no mode {mode!r}. It measures whether a CUDA graph pays.")
    for name in options.keys() - {*_OPTIONS}:
        raise UsageError(f"The burnish backend has no option {name!r}. It takes {', '.join(_OPTIONS)}.")
    judge = {name: x for name, x in options.items() if name != "max_time"}
    settings_from({"judge": judge, "budget": {"max_time": options.get("max_time")}})
    if sum(node.op.startswith("call_") for node in gm.graph.nodes) < _LEAST_OPS:
        return gm.forward
    return _Compiled(gm, example_inputs, options)


class _Compiled:
    def __init__(self, gm: fx.GraphModule, example_inputs: Sequence[Any], options: dict[str, Any]) -> None:
        self._gm, self._options = gm, options
        self._names = [
            re.sub(r"^l_self_|(modules|parameters|buffers)_|_$", "", node.name) + f"_{index}"
            if _is_weight(node, x)
            else None
            for index, (node, x) in enumerate(zip(_placeholders(gm), example_inputs, strict=True))
        ]
        self._weights = [index for index, name in enumerate(self._names) if name]
        self._varying = [index for index, name in enumerate(self._names) if not name]
        self._lock = threading.RLock()
        self._tried = False
        self._kind: type[nn.Module] | None = None
        self._autocast: dict[str, Any] = {}
        self._instances: dict[tuple[int, ...], tuple[Any, nn.Module]] = {}
        """By the ids of the weights, since the layers of a model may all reach one graph."""
        self._may_train = False
        _follow_optimizers()
        _GRAPHS.add(self)

    def outdate(self, changed: set[int]) -> None:
        for key, (_, module) in list(self._instances.items()):
            if not changed.isdisjoint(key):
                self._instances[key] = None, module

    def __call__(self, *inputs: Any) -> Any:
        if self._may_train or not self._tried:
            _outdate(x for x in inputs if torch.is_tensor(x) and not isinstance(x, nn.Parameter))
        if not self._tried:
            with self._lock:
                if not self._tried:
                    return self._first_call(inputs)
        if self._kind is None or (module := self._instance([inputs[i] for i in self._weights])) is None:
            return self._gm(*inputs)
        with torch.no_grad(), _without_autocast(self._autocast):  # The module turns it on for itself.
            return module(*[inputs[index] for index in self._varying])

    def _first_call(self, inputs: Sequence[Any]) -> Any:
        """Gets its answer from the graph itself, which also shows whether a Program could replace that."""
        watch = _Watch(inputs)
        result = self._gm(*inputs)
        self._tried = True
        obstacle = watch.obstacle(result)
        self._may_train = bool(obstacle)
        if obstacle is None:
            try:
                obstacle = self._optimize(inputs)
            except BurnishError as error:
                obstacle = str(error)
        if obstacle:
            warnings.warn(f"Burnish leaves a graph as it is. {obstacle}", stacklevel=2)
        return result

    def _optimize(self, inputs: Sequence[Any]) -> str | None:
        devices = {x.device.type for x in tensors_in(inputs)}
        device = "cuda" if "cuda" in devices else "cpu"
        self._autocast = (
            {device: torch.get_autocast_dtype(device)} if torch.is_autocast_enabled(device) else {}
        )
        folder = tempfile.mkdtemp(prefix="burnish-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)  # Triton reads model.py late.
        with removed_if_killed(folder), torch.inference_mode(False), _without_autocast(self._autocast):
            result = optimize(
                Lifted(self._gm, inputs, self._names, self._autocast),
                tuple(inputs[index] for index in self._varying),
                out=Path(folder, "run"),
                baselines=("eager",),
                progress=False,
                **self._options,
            )
        for name in (WEIGHTS, EXAMPLES):
            (result.run / name).unlink(missing_ok=True)
        self._kind = type(result.module) if result.status == "improved" else None
        return None if result.status in ("improved", "unchanged") else result.reason

    def _instance(self, weights: list[torch.Tensor]) -> nn.Module | None:
        """A module that shares these weights' memory, and has derived what it needs from their values now."""
        try:
            state = [(x._version, x.data_ptr()) for x in weights]
        except RuntimeError:  # A tensor made in inference mode does not count its changes.
            return None
        key = tuple(map(id, weights))
        if (found := self._instances.get(key)) and found[0] == state:
            return found[1]
        if self._kind is None or (not found and len(self._instances) >= _MOST_INSTANCES):
            return None
        with self._lock, torch.inference_mode(False):
            module = found[1] if found else self._kind().eval()
            named = zip(filter(None, self._names), weights, strict=True)
            module.load_state_dict({name: x.detach() for name, x in named}, strict=False, assign=True)
            if weights:
                module.to(weights[0].device)
            for x in [] if found else weights:
                weakref.finalize(x, _forget, weakref.ref(self), key)
            self._instances[key] = state, module
        return module


class _Watch:
    """What a call changes besides making its result."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._tensors = tensors_in(inputs)
        # Values, because a norm in training mode updates its statistics without counting that as a change.
        self._before = [x._version if self._counts(x) else x.detach().clone() for x in self._tensors]
        self._switches, self._generators = _switches(), self._generator_states()

    def obstacle(self, result: Any) -> str | None:
        """Empty where a user has nothing to learn from it."""
        outputs = tensors_in(result)
        if any(x.requires_grad for x in outputs):
            return "It needs gradients. For inference, call the model under torch.no_grad()."
        if not all(map(torch.equal, self._generators, self._generator_states())):
            return "It draws random numbers. If that is dropout, call model.eval() first."
        if any(x.layout != torch.strided for x in (*self._tensors, *outputs)):
            return "It takes or returns a sparse tensor."
        if not all(map(self._is_same, self._tensors, self._before)):
            return "It changes its inputs or weights in place."
        # Code after the graph may write to one of two views, or rely on a mode that the graph entered.
        held = {x.untyped_storage()._cdata for x in self._tensors}
        made = {x.untyped_storage()._cdata for x in outputs} - held
        return "" if not outputs or len(made) < len(outputs) or self._switches != _switches() else None

    @staticmethod
    def _counts(x: torch.Tensor) -> bool:
        return isinstance(x, nn.Parameter) and not x.is_inference()

    @staticmethod
    def _is_same(x: torch.Tensor, before: Any) -> bool:
        if isinstance(before, int):
            return x._version == before
        return x.shape == before.shape and bool(((x == before) | (x.isnan() & before.isnan())).all())

    def _generator_states(self) -> list[torch.Tensor]:
        gpus = dict.fromkeys(x.device for x in self._tensors if x.is_cuda)
        return [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]


def _outdate(tensors: Iterable[torch.Tensor]) -> None:
    """Fused optimizers and norms in training mode write to a tensor without raising its version."""
    changed = set(map(id, tensors))
    for graph in list(_GRAPHS):
        graph.outdate(changed)


@functools.cache
def _follow_optimizers() -> None:
    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        _outdate(x for group in optimizer.param_groups for x in group["params"])

    register_optimizer_step_post_hook(after_step)


def _placeholders(gm: fx.GraphModule) -> list[fx.Node]:
    return [node for node in gm.graph.nodes if node.op == "placeholder"]


def _is_weight(node: fx.Node, x: Any) -> bool:
    marked = "_dynamo_static_input_type" in node.meta.get("tensor_dict", ())
    is_static = isinstance(x, nn.Parameter) or (marked and "_buffers_" in node.name)
    example = node.meta.get("example_value", x)
    return is_static and not x.is_inference() and all(type(size) is int for size in example.shape)


def _switches() -> list[bool]:
    return [torch.is_grad_enabled(), *map(torch.is_autocast_enabled, ("cpu", "cuda"))]


def _without_autocast(autocast: Mapping[str, Any]) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(next(iter(autocast)), enabled=False) if autocast else contextlib.nullcontext()


def _forget(compiled: "weakref.ref[_Compiled]", key: tuple[int, ...]) -> None:
    if (alive := compiled()) is not None:
        alive._instances.pop(key, None)
