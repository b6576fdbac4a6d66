"""The judge's batch mode: every candidate of many Regions, checked and timed in few processes."""

import json
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from burnish.core.plain import from_plain, to_plain
from burnish.core.region import Region, Trial
from burnish.judge.exam import Exam
from burnish.workers.worker import Worker, WorkerFailure

_TIMEOUT_S = 1800
_BATCH_ELEMENTS = 2**28
_MOST_WORKERS = 4
_CANDIDATES_A_WORKER = 48
"""Triton's front end runs in Python, so one process cannot keep many cores compiling."""


def try_regions(exam: Exam, regions: Sequence[Region]) -> list[list[Trial]]:
    candidates = sum(len(region.candidates) for region in regions)
    count = max(
        1,
        min(_MOST_WORKERS, exam.crew.machine.cores // 4, exam.seats // 2, candidates // _CANDIDATES_A_WORKER),
    )
    size = max(1, math.ceil(len(regions) / count))
    # Neighbours often share compiled kernels, so they stay together.
    shares = [regions[start : start + size] for start in range(0, len(regions), size)]
    with ThreadPoolExecutor(count, "burnish-regions") as threads:
        return [
            trials for found in threads.map(lambda share: _try_share(exam, share), shares) for trials in found
        ]


def _try_share(exam: Exam, regions: Sequence[Region]) -> list[list[Trial]]:
    found: list[list[Trial]] = []
    pending, worker = list(_batches(regions)), None
    try:
        while pending:
            batch = pending.pop(0)
            try:
                if worker is None:
                    worker = exam.crew.spawn("burnish.judge.trials:Trials")
                    worker.call("load", timeout=_TIMEOUT_S, device=exam.facts.environment.device)
                found += _try_batch(exam, worker, batch)
            except WorkerFailure as failure:
                if failure.kind == "out_of_memory":
                    exam.blame_the_crowd()
                assert worker is not None
                exam.crew.dismiss(worker)
                worker = None
                if len(batch) > 1:  # One Region's crash must not cost the others their measurements.
                    pending[:0] = batch[: len(batch) // 2], batch[len(batch) // 2 :]
                else:
                    found.append([Trial(reason=str(failure)[:200])] * len(batch[0].candidates))
    finally:
        if worker is not None:
            exam.crew.dismiss(worker)
    return found


def _try_batch(exam: Exam, worker: Worker, batch: list[Region]) -> list[list[Trial]]:
    with exam.crew.building():
        worker.call("prepare", timeout=_TIMEOUT_S, regions=to_plain(batch))
    with exam.crew.exclusive():
        worker.wake()
        found = worker.call("time", timeout=_TIMEOUT_S)
    worker.call("rest", timeout=_TIMEOUT_S)
    return [[from_plain(Trial, trial) for trial in trials] for trials in found]


def _batches(regions: Sequence[Region]) -> Iterator[list[Region]]:
    batch: list[Region] = []
    for region in regions:
        if batch and sum(map(_elements, [*batch, region])) > _BATCH_ELEMENTS:
            yield batch
            batch = []
        batch.append(region)
    yield batch


def _elements(region: Region) -> int:
    spans = []

    def note(item: dict[str, Any]) -> None:
        spans.append(
            sum(
                n * stride - stride
                for n, stride in zip(item.get("shape", ()), item.get("strides", ()), strict=True)
            )
        )

    json.loads(region.arguments, object_hook=note)
    return sum(spans)
