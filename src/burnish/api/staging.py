"""Makes a Problem of a module that lives in the caller's process."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from burnish.core.errors import ProblemError, SetupError, UsageError
from burnish.core.example import Example
from burnish.places.devices import Devices, nearby
from burnish.problems.examples import Call
from burnish.problems.live import Staged, stage
from burnish.problems.live.admission import admit
from burnish.problems.live.shapes import expanded
from burnish.workers.machine import Crew, Machine
from burnish.workers.scratch import scratch_folder
from burnish.workers.worker import WorkerFailure

_TIMEOUT_S = 1800


@contextlib.contextmanager
def staged(
    model: nn.Module,
    examples: Sequence[Example],
    machine: Devices,
    *,
    dynamic_shapes: Any = None,
    compare: Callable[[Any, Any], Any] | None = None,
) -> Iterator[Staged]:
    """The Problem's files last as long as the context. The model and the examples are left as they are."""
    calls, labels = [_call(example) for example in examples], None
    admit(model, calls)
    if compare is not None and not callable(compare):
        raise UsageError("compare must be a function of the expected and the actual result.")
    if dynamic_shapes is not None and calls:
        calls, labels = expanded(model, calls, dynamic_shapes)
    with scratch_folder("burnish-") as folder:
        yield stage(model, calls, Path(folder), labels, compare, functools.partial(_perform, machine))


def _call(example: Any) -> Call:
    if not isinstance(example, Example):
        raise UsageError(
            f"Each example must be a burnish.Example(args, kwargs), not a {type(example).__name__}."
        )
    if type(example.args) not in (tuple, list):
        raise UsageError(f"args must be a tuple, not a {type(example.args).__name__}. For one, write (x,).")
    kwargs = {} if example.kwargs is None else example.kwargs
    if not isinstance(kwargs, Mapping) or not all(isinstance(key, str) for key in kwargs):
        raise UsageError(f"kwargs must map names to arguments, and this {type(kwargs).__name__} does not.")
    return tuple(example.args), dict(kwargs)


def _perform(devices: Devices, **arguments: Any) -> list[str]:
    """On the model's own device, which the workers of a pinned Machine cannot see."""
    machine = nearby(devices)
    with (
        Machine(None) if machine.is_pinned else contextlib.nullcontext(machine) as machine,
        Crew(machine) as crew,
    ):
        worker = crew.spawn("burnish.problems.live.rehearsal:Understudy")
        try:
            return list(worker.call("perform", timeout=_TIMEOUT_S, **arguments))
        except WorkerFailure as failure:
            if failure.kind == "out_of_memory":
                raise SetupError(
                    "The device has no room for a second copy of the model. Free its memory, or move the "
                    'model and its examples to the CPU and pass device="cuda".'
                ) from None
            raise ProblemError(str(failure)) from None
