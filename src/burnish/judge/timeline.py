"""Turns a profiler's events into times by kernel and by module. Pure, and imports no torch."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from burnish.core.profile import Copies, Direction, Gaps, KernelTime, ModuleTime, Timeline

Kind = Literal["call", "return", "mark", "api", "op", "kernel", "copy"]
"""Ours: a call with the wait for the device, the moment it returns, the moment a module takes over.
The profiler's: a CUDA function or an op on the host; a kernel or a copy on the device."""

_KINDS: dict[str, Kind] = {
    "cuda_runtime": "api",
    "cuda_driver": "api",
    "cpu_op": "op",
    "kernel": "kernel",
    "gpu_memset": "kernel",
    "gpu_memcpy": "copy",
}
_DIRECTIONS: dict[str, Direction] = {"HtoD": "host to device", "DtoH": "device to host"}
_BLOCKING = ("cudaMemcpy", "cudaFree")


@dataclass(frozen=True)
class Event:
    kind: Kind
    name: str
    start_us: float
    duration_us: float = 0.0
    correlation: int | None = None
    """Shared by work on the device and the CUDA function that launched it."""
    bytes: int = 0
    stream: int | None = None

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us


def read_trace(entries: Iterable[Mapping[str, Any]], ours: Mapping[str, tuple[Kind, str]]) -> list[Event]:
    """The events of a Chrome trace. `ours` gives the kind and the name that each annotation stands for."""
    events = []
    for entry in entries:
        category, name, details = entry.get("cat", ""), entry.get("name", ""), entry.get("args", {})
        if category == "user_annotation" and name in ours:
            kind, name = ours[name]
        elif category in _KINDS and entry.get("ph") == "X":
            kind = _KINDS[category]
        else:
            continue
        # Only ops have a namespace. The rest are wrappers, such as a compiled region, and hide their ops.
        if kind != "op" or "::" in name:
            times = float(entry["ts"]), float(entry.get("dur", 0))
            stream = details.get("stream") if kind in ("kernel", "copy") else None
            events.append(
                Event(kind, name, *times, details.get("correlation"), details.get("bytes", 0), stream)
            )
    return events


def typical_call(events: Sequence[Event], name: str) -> Event:
    """The call of that name whose duration is the median."""
    calls = sorted((e for e in events if e.kind == "call" and e.name == name), key=lambda e: e.duration_us)
    return calls[(len(calls) - 1) // 2]


def timeline(events: Sequence[Event], call: Event, *, on_gpu: bool) -> Timeline:
    launched = _launched(events, call, on_gpu)
    work = sorted((event for _, event in launched), key=lambda event: event.start_us)
    returned_us = min((e.start_us for e in _within(events, call, "return")), default=call.end_us)
    waits = [
        event
        for event in _within(events, call, "api")
        if event.start_us < returned_us and (event.name.endswith("Synchronize") or event.name in _BLOCKING)
    ]
    gaps = _gaps(work)
    span_us = max(event.end_us for event in work) - work[0].start_us if work else 0.0
    return Timeline(
        traced_ms=call.duration_us / 1e3,
        busy_ms=span_us / 1e3 - gaps.time_ms,
        # On the host's clock alone, since the device's can be off by more than this.
        lead_ms=(min((at_us for at_us, _ in launched), default=returned_us) - call.start_us) / 1e3,
        gaps=gaps,
        launches=len({at_us for at_us, _ in launched}),
        kernels=tuple(KernelTime(*row) for row in _totals((event.name, event) for event in work)),
        copies=tuple(_copies(work)),
        synchronizations=len(waits),
        synchronizing_ms=_sum_ms(waits),
    )


def module_times(events: Sequence[Event], call: Event, *, on_gpu: bool) -> tuple[ModuleTime, ...]:
    """Work belongs to the last mark before its launch, however much later it runs."""
    marks = _within(events, call, "mark")
    starts, names = [mark.start_us for mark in marks], ["", *(mark.name for mark in marks)]
    owned = ((names[bisect.bisect(starts, at_us)], event) for at_us, event in _launched(events, call, on_gpu))
    return tuple(ModuleTime(*row) for row in _totals(owned))


def _within(events: Sequence[Event], call: Event, kind: Kind) -> list[Event]:
    found = (e for e in events if e.kind == kind and call.start_us <= e.start_us <= call.end_us)
    return sorted(found, key=lambda event: (event.start_us, -event.duration_us))


def _launched(events: Sequence[Event], call: Event, on_gpu: bool) -> list[tuple[float, Event]]:
    """The work of a call, each piece with the time at which the host asked for it."""
    if not on_gpu:
        return [(op.start_us, op) for op in _outermost(_within(events, call, "op"))]
    asked = {e.correlation: e.start_us for e in events if e.kind == "api" and e.correlation is not None}
    # The profiler records only the usual launch functions, so a kernel may have none.
    work = ((asked.get(e.correlation or 0, e.start_us), e) for e in events if e.kind in ("kernel", "copy"))
    return [(at_us, event) for at_us, event in work if call.start_us <= at_us <= call.end_us]


def _outermost(ops: Sequence[Event]) -> Iterator[Event]:
    end_us = -math.inf
    for op in ops:
        if op.start_us >= end_us:
            end_us = op.end_us
            yield op


def _gaps(work: Sequence[Event]) -> Gaps:
    """Holes in the union of the intervals, since kernels on parallel streams overlap."""
    found, end_us = [], work[0].end_us if work else 0.0
    for event in work:
        if event.start_us > end_us:
            found.append(((event.start_us - end_us) / 1e3, event.name))
        end_us = max(end_us, event.end_us)
    return Gaps(len(found), sum(time_ms for time_ms, _ in found), *max(found)) if found else Gaps()


def _copies(work: Sequence[Event]) -> Iterator[Copies]:
    for direction in get_args(Direction):
        if found := [event for event in work if event.kind == "copy" and _direction(event) == direction]:
            yield Copies(direction, len(found), sum(event.bytes for event in found), _sum_ms(found))


def _direction(copy: Event) -> Direction:
    """Its name reads `Memcpy HtoD (Pageable -> Device)`."""
    return next((direction for sign, direction in _DIRECTIONS.items() if sign in copy.name), "on device")


def _totals(named: Iterable[tuple[str, Event]]) -> list[tuple[str, int, float, float]]:
    """Name, count, time in ms and share, the longest first."""
    groups: dict[str, list[float]] = defaultdict(list)
    end_us = -math.inf
    for name, event in sorted(named, key=lambda item: item[1].start_us):
        # A kernel that is launched early mostly waits, so an overlap belongs to the one before it.
        groups[name].append(max(0.0, event.end_us - max(end_us, event.start_us)) / 1e3)
        end_us = max(end_us, event.end_us)
    times = {name: sum(spans) for name, spans in groups.items()}
    total = sum(times.values()) or 1.0
    longest_first = sorted(times, key=times.__getitem__, reverse=True)
    return [(name, len(groups[name]), times[name], times[name] / total) for name in longest_first]


def _sum_ms(events: Iterable[Event]) -> float:
    return sum(event.duration_us for event in events) / 1e3
