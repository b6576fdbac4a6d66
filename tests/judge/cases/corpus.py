"""Every Case, and how a judge is put through those of one Task."""

from dataclasses import replace

from burnish.core.program import Program
from tests.judge.cases import (
    caches,
    crashes,
    graphs,
    inputs,
    kernels,
    phases,
    precision,
    routing,
    streams,
    structure,
    tampering,
    unwritten,
    weights,
)

_THEMES = (
    caches, crashes, graphs, inputs, kernels, phases, precision, routing, streams, structure, tampering,
    unwritten, weights,
)  # fmt: skip
CASES = [
    replace(case, name=f"{theme.__name__.rpartition('.')[2]}.{case.name}")
    for theme in _THEMES
    for case in theme.CASES
]
_BATCH = 8


def by_task(cases):
    grouped = {}
    for case in cases:
        grouped.setdefault(case.task, []).append(case)
    return grouped


def waves(cases):
    """One Task's Cases in batches. A wave's batches may run side by side, once the wave before has ended."""
    for last in (False, True):
        wave = [case for case in cases if case.last == last]
        yield [wave[start : start + _BATCH] for start in range(0, len(wave), _BATCH)]


def judged(judge, batch):
    """A batch's Programs build in parallel and share one race."""
    return judge.judge([Program(case.source) for case in batch])
