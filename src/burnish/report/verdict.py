"""A Verdict in the terminal."""

import textwrap
from collections.abc import Sequence

from rich.text import Text

from burnish.core.papers import PAPER_CHECKS
from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.report import units
from burnish.report.terminal import View, literal, table

Fact = tuple[str, str]

_SHOWN_KERNELS, _NAME_WIDTH = 4, 56
_STYLES = {"correct": "green", "improved": "green", "wrong": "red", "failed": "red", "timeout": "red"}


def verdict_view(verdict: Verdict) -> View:
    speeds = bucket_table(verdict) if verdict.buckets else speed_table(verdict.speedup, verdict)
    view: View = [headline(verdict.status, verdict.reason), *speeds]
    facts = measured_facts(verdict)
    if verdict.first_call_s is not None:
        facts.append(("First call", units.duration(verdict.first_call_s)))
    return view + fact_table(facts) + log_view(verdict.log)


def log_view(log: str) -> View:
    if not log.strip():
        return []
    return [literal("\nIts output ended with:"), literal(textwrap.indent(log.rstrip(), "  "))]


def headline(status: str, text: str) -> Text:
    return literal("") + literal(status, f"bold {_STYLES.get(status, 'yellow')}") + literal(f": {text}")


def speed_table(speedup: dict[str, Ratio] | None, verdict: Verdict | None) -> View:
    if not speedup:
        return []
    baselines = verdict.baselines if verdict else {}
    rows = []
    for name, ratio in speedup.items():
        baseline = baselines.get(name)
        style = "green" if ratio.is_win else "red" if ratio.is_loss else ""
        rows.append(
            (
                literal(name),
                literal(units.times(ratio.ratio), f"bold {style}"),
                literal(units.interval(ratio)),
                literal(units.milliseconds(baseline.time_ms if baseline else None)),
                literal(_stand_in(name, baseline), "dim"),
            )
        )
    return [literal(""), table(("over", "speedup", "95% interval", "its time", ""), rows, right=(1, 3))]


def bucket_table(verdict: Verdict) -> View:
    names = list(dict.fromkeys(name for part in verdict.buckets.values() for name in part.speedup or ()))
    rows = []
    for label, part in verdict.buckets.items():
        speedups = [units.with_interval((part.speedup or {}).get(name)) for name in names]
        rows.append(
            (
                label,
                part.status,
                units.milliseconds(part.time_ms),
                *speedups,
                units.scientific(part.relative_error),
            )
        )
    return [
        literal(""),
        table(("bucket", "", "time", *(f"over {name}" for name in names), "error"), rows, right=(2,)),
    ]


def measured_facts(verdict: Verdict) -> list[Fact]:
    check = PAPER_CHECKS.get(verdict.protocol)
    facts = [("Protocol", str(check))] if check else []
    if verdict.time_ms is not None:
        facts.append(("Time", f"{units.milliseconds(verdict.time_ms)} a call"))
    if error := _error_lines(verdict):
        facts.append(("Error", "\n".join(error)))
    if verdict.outputs_checked:
        weights = "" if verdict.weights_varied or check else "; the weights could not be varied"
        facts.append(("Checked", units.counted(verdict.outputs_checked, "output") + weights))
    if verdict.kernels:
        facts.append(("Kernels", "\n".join(_kernel_lines(verdict))))
    if verdict.peak_memory_bytes is not None:
        eager = verdict.baselines["eager"].peak_memory_bytes if "eager" in verdict.baselines else None
        beside = "" if eager is None else f" (eager: {units.size(eager)})"
        facts.append(("Peak memory", units.size(verdict.peak_memory_bytes) + beside))
    return facts + [("Note", note) for note in verdict.notes]


def fact_table(facts: Sequence[Fact]) -> View:
    rows = [(literal(name, "dim"), literal(text)) for name, text in facts]
    return [literal(""), table(("", ""), rows)] if rows else []


def _stand_in(name: str, baseline: Baseline | None) -> str:
    return f"as {baseline.program}" if baseline and baseline.program not in ("", name) else ""


def _kernel_lines(verdict: Verdict) -> list[str]:
    lines = [] if verdict.own_share is None else [f"{verdict.own_share:.0%} of their time is in its own"]
    for kernel in verdict.kernels[:_SHOWN_KERNELS]:
        name = kernel.name.removeprefix("void ")[:_NAME_WIDTH]
        lines.append(f"{kernel.share:4.0%} {name}" + " (own)" * (kernel.maker == "program"))
    return lines + ["and more"] * (len(verdict.kernels) > _SHOWN_KERNELS)


def _error_lines(verdict: Verdict) -> list[str]:
    lines = []
    if verdict.relative_error is not None:
        lines.append(f"{units.scientific(verdict.relative_error)} relative, on the given weights and inputs")
    if verdict.errors:
        worst = max(verdict.errors, key=lambda error: error.share)
        within = f"{worst.share:.0%} of the limit at worst" if worst.share <= 1 else "past the limit"
        lines.append(
            f"{within}: {units.scientific(worst.error)} against {units.scientific(worst.limit)} "
            f"({worst.output}, {worst.measure}, probe {worst.probe})"
        )
    return lines
