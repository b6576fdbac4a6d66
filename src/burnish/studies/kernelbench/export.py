"""KernelBench's `eval_results.json`."""

import json
import statistics
from collections.abc import Sequence
from typing import Any

from burnish.core.settings import ProtocolName
from burnish.studies.kernelbench.results import ProblemRow, SampleRow

_MARK = "burnish"
"""A key in each entry's free-form metadata. It tells our files from KernelBench's own."""


def eval_results(rows: Sequence[ProblemRow], protocol: ProtocolName) -> dict[str, list[dict[str, Any]]]:
    """Of one level. As in KernelBench, a sample that is missing or not yet judged has no entry."""
    entries = {
        row.id: [_entry(row, sample, protocol) for sample in row.samples if sample.kind != "pending"]
        for row in rows
    }
    return {key: found for key, found in entries.items() if found}


def is_ours(text: bytes) -> bool:
    """False too once KernelBench has added an entry to it."""
    try:
        marks = [_MARK in entry["metadata"] for entries in json.loads(text).values() for entry in entries]
    except (ValueError, TypeError, KeyError, AttributeError):
        return False
    return bool(marks) and all(marks)


def _entry(row: ProblemRow, sample: SampleRow, protocol: ProtocolName) -> dict[str, Any]:
    on, stats = sample.environment, {}
    device = {"hardware": on.device_name, "device": on.device} if on else {}
    if sample.verdict and sample.correct:
        stats = _statistics(sample.verdict.rounds_ms) | device
    ours = {"protocol": protocol, "outcome": sample.outcome, "kind": sample.kind}
    return {
        "sample_id": sample.sample_id,
        "compiled": bool(sample.compiled),
        "correctness": sample.correct,
        "metadata": {**device, **_cause(row, sample), _MARK: ours},
        "runtime": stats.get("mean", -1.0),
        "runtime_stats": stats,
    }


def _statistics(times_ms: Sequence[float]) -> dict[str, Any]:
    measures = {
        "mean": statistics.fmean(times_ms),
        "std": statistics.pstdev(times_ms),
        "min": min(times_ms),
        "max": max(times_ms),
    }
    return {name: float(f"{value:.3g}") for name, value in measures.items()} | {"num_trials": len(times_ms)}


def _cause(row: ProblemRow, sample: SampleRow) -> dict[str, str]:
    """Under the key that KernelBench uses for that sort of failure."""
    verdict = sample.cause
    if verdict is None:
        return {"error": row.error or ""}
    if verdict.correct:
        return {}
    if verdict.status == "wrong":
        return {"correctness_issue": verdict.reason}
    if verdict.status != "failed":
        return {"error": verdict.reason}
    if sample.compiled:
        return {"runtime_error": verdict.reason, "runtime_error_traceback": verdict.log}
    return {"compilation_error": f"{verdict.reason}\n{verdict.log}".strip()}
