"""Runs beside a Program: where a call's time goes, by kernel and by module."""

import copy
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import nn

from burnish.core.profile import ModuleTime, Timeline
from burnish.judge.attribution import following_lines, following_modules
from burnish.judge.recording import Recording
from burnish.judge.stopwatch import Stopwatch
from burnish.judge.timeline import module_times, timeline, typical_call


class Tracer:
    def __init__(
        self, stopwatch: Stopwatch, recording: Recording, arguments: Callable[[], list[Any]]
    ) -> None:
        self._stopwatch, self._recording, self._arguments = stopwatch, recording, arguments
        self._module = ""

    def trace(
        self, program: ModuleType, model: nn.Module, calls: int
    ) -> tuple[Timeline, tuple[ModuleTime, ...]]:
        """Of the median among `calls` real calls, and among as many that are slowed to follow the modules."""
        on_gpu = self._stopwatch.on_gpu
        ungraphed = _without_graphs(model)
        for name in ["warm-up", *["real"] * calls]:
            self._call(name, model)
        with (
            torch.compiler.set_stance("force_eager"),
            following_modules(model, self._mark),
            following_lines(program, self._mark),
        ):
            for name in ["warm-up", *["followed"] * calls]:
                self._call(name, ungraphed)
        events = self._recording.end()
        return (
            timeline(events, typical_call(events, "real"), on_gpu=on_gpu),
            module_times(events, typical_call(events, "followed"), on_gpu=on_gpu),
        )

    def _call(self, name: str, function: Callable[..., Any]) -> None:
        self._module = ""
        self._stopwatch.timed(self._recording.as_call(name, function, name != "real"), self._arguments())

    def _mark(self, module: str) -> None:
        if module != self._module:
            self._module = module
            with self._recording.annotation("mark", module):
                pass


def _without_graphs(model: nn.Module) -> nn.Module:
    """A replay runs no Python, so a `model.py` is followed in a twin that may record no CUDA graph."""
    if not getattr(model, "graph_memory", 0):
        return model
    twin: Any = copy.copy(model)
    twin.graph_memory_cap = 0
    return twin
