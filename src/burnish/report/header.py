"""The comment at the top of `model.py`: what it was made from, for what, and with what evidence."""

import textwrap

from burnish.core.papers import PAPER_CHECKS
from burnish.core.problem import CONSTANTS, WEIGHTS, Problem
from burnish.core.program import Program
from burnish.core.result import Result
from burnish.core.verdict import Verdict
from burnish.report import units

_WIDTH = 108


def header(result: Result, problem: Problem) -> str:
    digest = problem.files.get(WEIGHTS)
    weights = f"given weights {digest[:16]}" if digest else f"weights from seed {problem.seed}"
    rows = [
        ("Made from", f"{problem.made_from or problem.name}; source {Program(problem.source).id}; {weights}")
    ]
    if result.environment:
        rows.append(("Made for", units.hardware(result.environment)))
    rows.append(("Precision", result.precision))
    if result.verdict and (check := PAPER_CHECKS.get(result.verdict.protocol)):
        rows.append(("Checked only by", str(check)))
    if result.verdict:
        for label, verdict in (result.verdict.buckets or {"": result.verdict}).items():
            rows.append(
                (f"At {label}" if label else "Measured", _evidence(verdict, result.origin != "reference"))
            )
    if CONSTANTS in problem.files:
        rows.append(("Needs", f"{CONSTANTS} in this file's folder"))
    what = "Written by Burnish." + " Nothing faster was found, so this is the reference." * (
        result.origin == "reference"
    )
    lines = [
        line
        for name, text in rows
        for line in textwrap.wrap(f"{name}: {text}", _WIDTH, subsequent_indent="  ")
    ]
    return "".join(f"# {line}\n" for line in [what, *lines]) + "\n"


def _evidence(verdict: Verdict, is_new: bool) -> str:
    if not verdict.correct:
        return verdict.reason
    speedups = [
        f"{units.times(x.ratio)} {name}"
        for name, x in (verdict.speedup or {}).items()
        if is_new or name != "eager"
    ]
    speed = ", ".join([f"{units.milliseconds(verdict.time_ms)} a call", *speedups])
    error = f"relative error {units.scientific(verdict.relative_error)}"
    return f"{speed}; {error}; {units.counted(verdict.outputs_checked, 'output')} checked"
