"""Runs beside a Program: records its calls with torch's profiler."""

import contextlib
import copy
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function

from burnish.core.profile import ModuleTime, Timeline
from burnish.judge.attribution import following_lines, following_modules
from burnish.judge.stopwatch import Stopwatch
from burnish.judge.timeline import Event, Kind, module_times, read_trace, timeline, typical_call

_MARGIN_S = 0.05
"""The profiler drops kernels that seem to end after it stops, and the device's clock can be ahead."""


class Tracer:
    def __init__(self, stopwatch: Stopwatch, arguments: Callable[[], list[Any]]) -> None:
        self._stopwatch, self._arguments = stopwatch, arguments
        self._labels: dict[tuple[Kind, str], str] = {}
        self._module = ""

    def trace(
        self, program: ModuleType, model: nn.Module, calls: int
    ) -> tuple[Timeline, tuple[ModuleTime, ...]]:
        """Of the median among `calls` real calls, and among as many that are slowed to follow the modules."""
        on_gpu = self._stopwatch.on_gpu
        ungraphed = _without_graphs(model)
        # One session, because starting CUPTI a second time can crash a process that holds CUDA graphs.
        with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]) as session:
            for name in ["warm-up", *["real"] * calls]:
                self._call(name, model)
            with (
                torch.compiler.set_stance("force_eager"),
                following_modules(model, self._mark),
                following_lines(program, self._mark),
            ):
                for name in ["warm-up", *["followed"] * calls]:
                    self._call(name, ungraphed)
            time.sleep(_MARGIN_S)
        events = self._events(session)
        return (
            timeline(events, typical_call(events, "real"), on_gpu=on_gpu),
            module_times(events, typical_call(events, "followed"), on_gpu=on_gpu),
        )

    def _call(self, name: str, function: Callable[..., Any]) -> None:
        whole, returned = self._annotation("call", name), self._annotation("return")
        # Recording each op would about double the host's time, and so the gaps.
        quiet = _without_ops() if self._stopwatch.on_gpu and name == "real" else contextlib.nullcontext()

        def annotated(*args: Any, **kwargs: Any) -> Any:
            with whole:
                with quiet:
                    output = function(*args, **kwargs)
                with returned:
                    self._stopwatch.synchronize()
            return output

        self._module = ""
        self._stopwatch.timed(annotated, self._arguments())

    def _mark(self, module: str) -> None:
        if module != self._module:
            self._module = module
            with self._annotation("mark", module):
                pass

    def _annotation(self, kind: Kind, name: str = "") -> record_function:
        """Numbered, since the profiler writes names into JSON without escaping them."""
        return record_function(self._labels.setdefault((kind, name), f"burnish.{len(self._labels)}"))

    def _events(self, session: profile) -> list[Event]:
        """Only the exported trace tells a kernel from a copy, and gives a copy's bytes."""
        path = Path.cwd() / "trace.json"
        session.export_chrome_trace(str(path))
        entries = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
        return read_trace(entries, {label: meaning for meaning, label in self._labels.items()})


def _without_graphs(model: nn.Module) -> nn.Module:
    """A replay runs no Python, so a `model.py` is followed in a twin that may record no CUDA graph."""
    if not getattr(model, "graph_memory", 0):
        return model
    twin: Any = copy.copy(model)
    twin.graph_memory_cap = 0
    return twin


@contextlib.contextmanager
def _without_ops() -> Iterator[None]:
    torch.autograd._enable_record_function(False)
    try:
        yield
    finally:
        torch.autograd._enable_record_function(True)
