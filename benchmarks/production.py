"""Uses a Run's model as a server would: a first call in a new process, eight threads, then many calls.

Usage: python benchmarks/production.py RUN [CALLS]

Point TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR at an empty folder to see a new machine's first call.
"""

import contextlib
import gc
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import torch

import burnish
from burnish.calls.keywords import invoke
from burnish.calls.packing import tensors_in
from burnish.problems.reference import Reference
from burnish.runs.run import read_problem, read_result

THREADS, ROUNDS = 8, 25


def main(run: Path, calls: int) -> dict[str, Any]:
    environment = read_result(run).environment
    assert environment is not None
    reference, on_gpu = Reference(read_problem(run), environment.device), environment.on_gpu
    model, inputs = burnish.load(run), [reference.draw(seed) for seed in range(THREADS)]

    @torch.no_grad()
    def call(net: Any, index: int) -> list[torch.Tensor]:
        with torch.cuda.stream(streams[index]) if on_gpu else contextlib.nullcontext():
            outputs = tensors_in(invoke(net, inputs[index]))
            if on_gpu:
                streams[index].synchronize()
        return outputs

    def largest_error(index: int) -> float:
        pairs = (
            pair for _ in range(ROUNDS) for pair in zip(call(model, index), expected[index], strict=True)
        )
        return max(float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs)

    def memory_after(count: int) -> dict[str, int]:
        for index in range(count):
            call(model, index % THREADS)
        gc.collect()
        device = {}
        if on_gpu:
            device = {"allocated": torch.cuda.memory_allocated(), "reserved": torch.cuda.memory_reserved()}
        return {"host": psutil.Process().memory_info().rss, "objects": len(gc.get_objects()), **device}

    streams = [torch.cuda.Stream() for _ in range(THREADS * on_gpu)]
    if on_gpu:
        torch.cuda.synchronize()
    began = time.perf_counter()
    call(model, 0)
    first_call_s = time.perf_counter() - began
    original = reference.model()
    expected = [call(original, index) for index in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as threads:
        errors = list(threads.map(largest_error, range(THREADS)))
    before, after = memory_after(min(calls, 100)), memory_after(calls)
    return {
        "run": run.name,
        "first_call_s": round(first_call_s, 2),
        "largest_relative_error_in_threads": max(errors),
        "calls": calls,
        "growth": {name: after[name] - before[name] for name in before},
        "reference_calls": getattr(model, "reference_calls", None),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(json.dumps(main(folder, int(sys.argv[2]) if sys.argv[2:] else 10_000)))
