"""The process that a tool watches: builds one Program, waits for its turn on the device, and calls it once.

Run as `python -m burnish.feedback.subject`, in a folder that `watching` has prepared.
"""

import contextlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from burnish.calls.keywords import invoke
from burnish.core.plain import from_plain
from burnish.feedback import builds
from burnish.feedback.job import CALL, FAILURE, GO, HOME, JOB, ONE_GROUP, READY, STAND_INS, Job
from burnish.feedback.stand_ins import StandIns
from burnish.problems.reference import Reference, import_source
from burnish.workers.confinement import seccomp

_POLL_S = 0.01
_WARM_UP_CALLS = 2


def main(job: Job, has_stand_ins: bool) -> None:
    if HOME in os.environ:
        os.environ["HOME"] = os.environ.pop(HOME)
    if ONE_GROUP in os.environ:
        seccomp.restrict(groups=True)
    torch.set_grad_enabled(False)
    reference = Reference(job.problem, job.device)
    with StandIns() if has_stand_ins else contextlib.nullcontext():
        call = _built(job, reference)
        if job.purpose == "check":
            _await_turn()
            try:
                call()
            finally:
                builds.note_triton()
        else:
            for _ in range(_WARM_UP_CALLS):
                call()
            _await_turn()
            with torch.cuda.profiler.profile():
                if job.purpose == "trace":
                    call()  # The first call under a tracer pays for starting it.
                with torch.cuda.nvtx.range(CALL):
                    call()


def _built(job: Job, reference: Reference) -> Callable[[], None]:
    if job.purpose == "check":
        builds.listen()
        _run_everything_once()
    program = import_source(job.source, "program")
    if job.problem.kind == "cuda":  # Its rehearsal's margins would hide a bad access from the sanitizer.
        vars(program)["rehearse"] = lambda *_: None
    model = reference.construct(program.ModelNew)
    model.load_state_dict(reference.model().state_dict(), strict=False)
    for module in model.modules():
        if job.purpose != "trace" and hasattr(module, "graph_memory_cap"):
            vars(module)["graph_memory_cap"] = 0
    arguments, synchronize = reference.draw(0), torch.get_device_module(reference.device).synchronize
    synchronize()

    def call() -> None:
        result = invoke(model, arguments)
        synchronize()
        del result  # Only now: without the caching allocator, freeing it in a broken context aborts.

    return call


def _await_turn() -> None:
    Path(READY).touch()
    while not Path(GO).exists():
        time.sleep(_POLL_S)


def _run_everything_once() -> None:
    """Capture needs the caching allocator, which hides faults, and tuning repeats what is slow to check."""

    def once(function: Any, *_: Any, quantiles: Any = None, **__: Any) -> Any:
        function()
        return [1.0] * len(quantiles) if quantiles else 1.0

    for method in ("capture_begin", "capture_end", "instantiate", "replay"):
        setattr(torch.cuda.CUDAGraph, method, lambda *_, **__: None)
    with contextlib.suppress(ImportError):
        import triton.testing

        triton.testing.do_bench = once


if __name__ == "__main__":
    flags, sys.argv[1:] = sys.argv[1:], []  # A user's file may parse arguments when it is imported.
    try:
        main(from_plain(Job, json.loads(Path(JOB).read_text())), STAND_INS in flags)
    except BaseException as error:  # The code under test may raise anything.
        traceback.print_exc()
        Path(FAILURE).write_text(f"{type(error).__name__}: {error}", errors="replace")
        os._exit(1)  # Tearing down a broken context can hang.
