"""The checks that follow a Program's race: more calls, stream order, and what each call launches."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.plain import from_plain
from burnish.judge.kernels import Call, Launches, launches_of
from burnish.judge.marks import Marks, Wrong
from burnish.judge.sitting import WARM_UP_S, Sitting
from burnish.workers.worker import WorkerFailure

PROFILER_S = 300
"""For starting the profiler and reading its events, whatever the calls take."""
_LEAST_OUTPUTS = 64
_PATIENCE_S = 5
"""Slow calls get fewer than `_LEAST_OUTPUTS` checks once they have taken this long."""
_DELAYS_S = 10
_HELD_BACK = 2
_REPEATS = (40, 0.01), (6, 0.5)
"""Up to so many calls in so many seconds make a probe familiar."""
_SKIPPED_SHARE = 0.2
_SKIPPED_FACTOR, _SKIPPED_S = 5, 0.002
_TUNING_FACTOR, _TUNING_S = 20, 0.1


@dataclass(frozen=True)
class Inspection:
    launches: Launches
    notes: list[str]
    favours_the_familiar: bool
    """Whether it does less for a probe that it was timed with than for each that was held back."""


def to_hold_back(sitting: Sitting) -> int:
    """How many probes a Program must not see before `inspect`. Two stay, so that values still change."""
    spare = sitting.exam.paper.probes[sitting.weights] - 2
    return max(0, min(_HELD_BACK, spare)) if sitting.by_contract else 0


def inspect(sitting: Sitting, reference_s: float) -> Inspection:
    """Raises `Wrong`."""
    on_gpu = sitting.exam.facts.environment.on_gpu
    _keep_calling(sitting)
    usual, sights = _record(sitting)
    notes = _refuse_memory(usual, sights, reference_s)
    launches = launches_of(usual, sitting.program.source, on_gpu)
    if on_gpu and sitting.by_contract:
        if not usual.one_stream:  # Making torch's streams stalls every process on the device.
            _keep_order(sitting, own_stream=False)
        if sitting.poison == "new" and "empty" in sitting.program.source:
            _build_afresh(sitting)
        notes += _follow_the_caller(sitting)
    favours = bool(sights) and all(_skips_work(later, usual) for _, later in sights)
    return Inspection(launches, [*notes, *launches.notes], favours)


def _build_afresh(sitting: Sitting) -> None:
    """A workspace that is made once comes from the driver as zeros, which no user can count on."""
    weights, file = sitting.weights, sitting.exam.paper.weight_files[sitting.weights]
    sitting.call("build", weights=weights, file=file, alone=True, poison="new", extra_s=sitting.timeout)
    try:
        sitting.first_call("new", extra_s=sitting.timeout)
    except Wrong as wrong:
        raise Wrong("unwritten", f"{wrong}, in a new instance whose `empty` tensors hold NaN") from None


def _keep_calling(sitting: Sitting) -> None:
    """For a Program that is right only at first, or only sometimes. A race's warm-ups are not checked."""
    deadline = sitting.busy_s + _PATIENCE_S
    wanted = _LEAST_OUTPUTS + (sitting.marks.checked if sitting.call_s < WARM_UP_S else 0)
    while sitting.marks.checked < wanted and sitting.busy_s < deadline:
        sitting.burst(sitting.pick(sitting.exam.paper.slots))


def _keep_order(sitting: Sitting, own_stream: bool) -> None:
    """A clock stops once the whole device is idle, which hides a stream that nobody waits for."""
    delays, slots = ["caller", "rising", "falling"][: 3 - own_stream], sitting.exam.paper.slots
    options = {"own_stream": own_stream, "call_s": sitting.call_s, "extra_s": _DELAYS_S}
    try:
        for start in range(0, len(delays), slots):
            some = delays[start : start + slots]
            sitting.burst(sitting.pick(len(some)), "delayed_calls", delays=some, **options)
    except Wrong:
        if own_stream:
            raise Wrong("stream", "it does not launch on the caller's current stream") from None
        raise Wrong(
            "stream",
            "it uses a stream that does not wait for the caller's, or that the caller's does not join",
        ) from None


def _follow_the_caller(sitting: Sitting) -> list[str]:
    """Most published kernels name no stream. That is right on the default one, but is never shipped."""
    if sitting.program.origin != "user":
        _keep_order(sitting, own_stream=True)
        return []
    marks, sitting.marks = sitting.marks, Marks()
    try:
        _keep_order(sitting, own_stream=True)
    except (Wrong, WorkerFailure):
        return ["The Program is right only when it is called on the default stream."]
    finally:
        sitting.marks = marks
    return []


def _record(sitting: Sitting) -> tuple[Call, list[tuple[Call, Call]]]:
    """A call on familiar values; and for each probe that was held back, its first call and a later one."""
    total = sitting.exam.paper.probes[sitting.weights]
    # An odd number, so that work on every other call does not look like memory.
    repeats = max(min(most, int(seconds / max(sitting.call_s, 1e-6))) for most, seconds in _REPEATS) | 1
    sitting.start_recording(PROFILER_S)
    sitting.burst([0, 0], extra_s=PROFILER_S)
    for probe in range(total - sitting.held_back, total):
        sitting.burst([probe], extra_s=PROFILER_S)
        sitting.burst([probe], extra_s=PROFILER_S, repeats=repeats)
    calls = [from_plain(Call, call) for call in sitting.call("end_recording", extra_s=PROFILER_S)]
    return calls[1], list(zip(calls[2::2], calls[3::2], strict=True))


def _refuse_memory(usual: Call, sights: Sequence[tuple[Call, Call]], reference_s: float) -> list[str]:
    """Timed calls repeat their values, so a Program that looks its answers up would be flattered."""
    if not usual.was_seen:
        return ["The profiler recorded no call, so kernels are not listed and a cache may go unseen."]
    if sights and all(_skips_work(first, later) for first, later in sights):
        if all(first.work_s > _TUNING_S + _TUNING_FACTOR * reference_s for first, _ in sights):
            return ["The Program tunes or compiles again for new values, which its time leaves out."]
        raise Wrong("memoised", "it skips work for values that it has seen before, so it remembers answers")
    return []


def _skips_work(first: Call, second: Call) -> bool:
    again = {kernel.name: kernel.count for kernel in second.kernels}
    skipped = (k.share * max(0, 1 - again.get(k.name, 0) / k.count) for k in first.kernels)
    if sum(skipped) > _SKIPPED_SHARE:
        return True
    # On a CPU, compiled code and plain Python run no op, but they use the processor.
    return first.work_s > _SKIPPED_S + _SKIPPED_FACTOR * second.work_s
