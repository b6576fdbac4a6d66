"""The closing summary of a Run."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from burnish.core.papers import PAPER_CHECKS
from burnish.core.problem import CONSTANTS
from burnish.core.result import Contribution, Result
from burnish.core.verdict import Ratio
from burnish.report import units
from burnish.report.audit import defect_facts
from burnish.report.terminal import View, literal, table
from burnish.report.verdict import Fact, bucket_table, fact_table, headline, measured_facts, speed_table
from burnish.runs.run import MODEL, REPORT

_MOST_PARTS = 8


def summary(result: Result, folder: Path) -> View:
    report = [("Report", str(folder / REPORT))] * os.path.isfile(folder / REPORT)
    return [
        headline(result.status, f"{result.problem}: {result.reason}"),
        *(
            bucket_table(result.verdict)
            if result.verdict and result.buckets
            else speed_table(claimed_speedups(result), result.verdict)
        ),
        *gain_table(result.contributions),
        *fact_table(_facts(result) + report),
        literal(""),
        *_next_step(result, folder),
    ]


def claimed_speedups(result: Result) -> dict[str, Ratio]:
    """The reference is eager, so its ratio over eager is only noise, and would read as a claim."""
    found = result.speedup or {}
    return {name: ratio for name, ratio in found.items() if name != "eager" or result.origin != "reference"}


def gain_table(contributions: Sequence[Contribution]) -> View:
    rows = []
    for index, part in enumerate(contributions):
        if part.gain:
            cells = units.times(part.gain.ratio), units.interval(part.gain)
        elif part.steps:
            holder = next((later.group for later in contributions[index:] if later.gain), None)
            cells = units.MISSING, f"counted in {holder}" if holder else "not measured"
        else:
            continue
        rows.append((part.group, *cells, "\n".join(part.steps)))
    return [literal(""), table(("from", "gain", "95% interval", "applied"), rows, right=(1,))] if rows else []


def applied_facts(result: Result) -> list[Fact]:
    """What the table of gains leaves unsaid."""
    in_table = {step for part in result.contributions for step in part.steps}
    applied = [step for step in result.applied if step not in in_table]
    facts = [("Applied", "\n".join(applied))] if applied else []
    if captured := [part.module for part in result.parts if not part.uncaptured]:
        facts.append(("Captured", ", ".join(captured)))
    if refused := [f"{part.module}: {part.uncaptured}" for part in result.parts[1:] if part.uncaptured]:
        more = [f"and {len(refused) - _MOST_PARTS} more, in result.json"] * (len(refused) > _MOST_PARTS)
        facts.append(("Not captured", "\n".join(refused[:_MOST_PARTS] + more)))
    return facts


def setting_facts(result: Result) -> list[Fact]:
    facts = []
    if result.needs_compiler:
        first_call = result.verdict.first_call_s if result.verdict else None
        cost = "" if first_call is None else f", which took {units.duration(first_call)} here"
        facts.append(("Needs Inductor", f"it compiles on its first call in each process{cost}"))
    facts.append(("Precision", result.precision))
    if result.environment:
        facts.append(("Device", units.hardware(result.environment)))
    effort = (units.duration(result.elapsed_s), units.spending(result.queries, result.cost_usd))
    return [*facts, ("Search", ", ".join(filter(None, effort)))]


def _facts(result: Result) -> list[Fact]:
    return [
        *applied_facts(result),
        *(measured_facts(result.verdict) if result.verdict else ()),
        *defect_facts(result.audit.defects if result.audit else ()),
        *setting_facts(result),
    ]


def _next_step(result: Result, folder: Path) -> View:
    model = folder / MODEL
    if (
        result.status == "improved"
        and result.verdict
        and (check := PAPER_CHECKS.get(result.verdict.protocol))
    ):
        passed = f"{model} has passed only {check.paper}'s looser check"
        if check.training:
            return [literal(f"{passed}. To get a model for eval mode, optimize without --protocol.")]
        return [
            literal(f"{passed}. Before you rely on it, hold it to the accuracy contract:"),
            literal(f"  burnish check {shlex.join([str(folder)] * 2)}", "cyan"),
        ]
    if result.status == "improved" and (folder / "kernel.cu").exists():
        return [
            literal(
                f"The faster kernel is {folder / 'kernel.cu'}, and its launch is in kernel.toml beside it."
            )
        ]
    if result.status == "improved":
        return _usage(folder, result.environment.device if result.environment else "cuda")
    if result.status == "unchanged":
        return [
            literal(f"Nothing beat eager PyTorch, so keep your model as it is. {model} is the reference.")
        ]
    if result.status == "unverifiable":
        return [literal("No speedup is claimed, because a wrong Program would pass this Problem's checks.")]
    kept = f"{model} holds the best Program so far. " if result.speedup else ""
    when = "Once the Run has what it waits for, go on" if result.status == "waiting" else "Go on"
    return [literal(f"{kept}{when} with:"), literal(f"  burnish resume {shlex.quote(str(folder))}", "cyan")]


def _usage(folder: Path, device: str) -> View:
    constants = f" and {CONSTANTS}" if (folder / CONSTANTS).exists() else ""
    return [
        literal(f"Copy {folder / MODEL}{constants} into your project; it runs without Burnish:"),
        literal(
            "  from model import ModelNew\n"
            f"  fast = ModelNew(*init_args).eval().to({device!r})\n"
            "  fast.load_state_dict(reference.state_dict())",
            "cyan",
        ),
        literal("Or load it from the Run:"),
        literal(
            f"  fast = burnish.load({str(folder)!r}, state_dict=reference.state_dict(), device={device!r})",
            "cyan",
        ),
    ]
