"""A Profile in the terminal."""

import re
from collections.abc import Sequence

from burnish.core.profile import KernelTime, ModuleTime, Profile, Roofline, Timeline
from burnish.report import units
from burnish.report.terminal import View, literal, table
from burnish.report.verdict import Fact, fact_table, headline, log_view

_ROWS = 12
_NAME_WIDTH = 72
_CLUTTER = re.compile(r"^void |\b(?:at::native|at|std|c10)::|\(anonymous namespace\)::")
BOUNDS = {"operations": "operations", "bytes": "memory traffic", "launch": "one launch"}


def profile_view(profile: Profile) -> View:
    timeline, roofline, time_ms = profile.timeline, profile.roofline, profile.time_ms
    view: View = [] if profile.status == "correct" else [headline(profile.status, profile.reason)]
    if timeline is None or roofline is None or time_ms is None:
        return view + log_view(profile.log)
    unit = "kernel" if profile.environment.on_gpu else "op"
    subject = f"{profile.program} on {profile.problem}" if profile.program else profile.problem
    closing = [("Precision", profile.precision), ("Device", units.hardware(profile.environment))]
    return [
        *view,
        literal(subject, "bold")
        + literal(
            f": {units.milliseconds(time_ms)} a call, {units.times(roofline.distance)} the floor of "
            f"{units.milliseconds(roofline.floor_ms)}, which is set by {BOUNDS[roofline.bound]}."
        ),
        *kernel_table(timeline.kernels, unit),
        *_module_table(profile.modules, unit),
        *fact_table(timeline_facts(timeline, time_ms, unit)),
        *roofline_table(roofline),
        *fact_table(closing + [("Note", note) for note in profile.notes]),
    ]


def kernel_table(kernels: Sequence[KernelTime], unit: str, most: int = _ROWS) -> View:
    rows = [_cells(short_name(row.name), row.count, row.time_ms, row.share) for row in kernels[:most]]
    if rest := kernels[most:]:
        rows.append(_rest(rest, sum(row.count for row in rest)))
    return [literal(""), table((unit, "count", "time", "share"), rows, right=(1, 2, 3))] if rows else []


def _module_table(modules: Sequence[ModuleTime], unit: str) -> View:
    rows = [
        [*_cells(row.name or "(top level)", row.kernels, row.time_ms, row.share), _flop(row.operations)]
        for row in modules[:_ROWS]
    ]
    if rest := modules[_ROWS:]:
        operations = sum(row.operations for row in rest)
        rows.append([*_rest(rest, sum(row.kernels for row in rest)), _flop(operations)])
    header = ("module", f"{unit}s", "time", "share", "operations")
    return [literal(""), table(header, rows, right=(1, 2, 3, 4))] if rows else []


def _cells(name: str, count: int, time_ms: float, share: float) -> list[str]:
    return [name, str(count), units.milliseconds(time_ms if count else None), f"{share:.1%}"]


def _rest(rows: Sequence[KernelTime | ModuleTime], count: int) -> list[str]:
    return _cells(
        f"{len(rows)} more", count, sum(row.time_ms for row in rows), sum(row.share for row in rows)
    )


def timeline_facts(timeline: Timeline, time_ms: float, unit: str) -> list[Fact]:
    gaps, on_gpu = timeline.gaps, unit == "kernel"
    busy = f"{units.milliseconds(timeline.busy_ms)} in "
    busy += units.counted(sum(row.count for row in timeline.kernels), unit)
    if on_gpu:
        busy += f" from {units.counted(timeline.launches, 'launch', 'launches')}"
        busy += f"; {timeline.busy_ms / time_ms:.0%} of the time without the profiler"
    idle = "none"
    if gaps.longest_before is not None:
        idle = f"{units.milliseconds(gaps.time_ms)} in {units.counted(gaps.count, 'gap')}; the longest is "
        idle += f"{units.milliseconds(gaps.longest_ms)}, before {short_name(gaps.longest_before)}"
    facts = [
        ("Traced call", f"{units.milliseconds(timeline.traced_ms)}, with the profiler's own cost"),
        (f"Before the first {unit}", f"{units.milliseconds(timeline.lead_ms)} on the host"),
        ("Busy", busy),
        ("Gaps", idle),
    ]
    if not on_gpu:
        return facts
    copies = [
        f"{row.count} {row.direction}: {units.size(row.bytes)} in {units.milliseconds(row.time_ms)}"
        for row in timeline.copies
    ]
    waits = f"{timeline.synchronizations}, taking {units.milliseconds(timeline.synchronizing_ms)}"
    return [
        *facts,
        ("Copies", "\n".join(copies) or "none"),
        ("Synchronisations", waits if timeline.synchronizations else "none"),
    ]


def roofline_table(roofline: Roofline) -> View:
    work, peaks = roofline.work, roofline.peaks
    cells = {
        "operations": (_flop(work.operations), f"{_flop(peaks.operations_per_s)}/s in {peaks.number_format}"),
        "bytes": (units.size(work.least_bytes), f"{units.metric(peaks.bytes_per_s, 'B')}/s"),
        "launch": ("1", ""),
    }
    rows = [
        [name, *cells[name], units.milliseconds(time_ms), "the floor" if name == roofline.bound else ""]
        for name, time_ms in roofline.terms_ms.items()
    ]
    return [literal(""), table(("roofline", "needed", "measured peak", "least time", ""), rows, right=(1, 3))]


def _flop(count: float | None) -> str:
    return units.metric(count, "FLOP") if count else units.MISSING


def short_name(name: str) -> str:
    """A C++ kernel's name can fill several lines. The JSON has all of it."""
    name = _CLUTTER.sub("", name)
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 3] + "..."
