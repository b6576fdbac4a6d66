"""Runs beside a Program: notices what it replaces among the things that a judge relies on."""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch

_WATCHED = {
    "time": (time, "perf_counter perf_counter_ns monotonic monotonic_ns time time_ns process_time"),
    "torch": (torch, "equal allclose isclose empty_like tensor"),
    "torch.cuda": (torch.cuda, "synchronize Event"),
    "torch.cuda.Event": (torch.cuda.Event, "record synchronize elapsed_time"),
}


class Seals:
    """A replaced method of Tensor could do a call's work while its output is read, off the clock."""

    def __init__(self, clockwork: Callable[[], tuple[object, ...]]) -> None:
        self._clockwork, self._as_made = clockwork, clockwork()
        self._tensor = dict(vars(torch.Tensor))
        self._inherited = set(dir(torch.Tensor))
        self._others = _others()

    def broken(self) -> str | None:
        if self._clockwork() != self._as_made:
            return "the judge's clock"
        for name, value in vars(torch.Tensor).items():
            if name in self._inherited and value is not self._tensor.get(name):
                return f"torch.Tensor.{name}"
        return next((name for name, value in _others().items() if value is not self._others[name]), None)


def _others() -> dict[str, Any]:
    found = {
        f"{label}.{name}": getattr(owner, name, None)
        for label, (owner, names) in _WATCHED.items()
        for name in names.split()
    }
    return found | {"Python's trace function": sys.gettrace(), "Python's profile function": sys.getprofile()}
