"""Runs Nsight Systems on one warm call."""

import threading

from burnish.core.profile import Timeline
from burnish.feedback.job import CALL, Job
from burnish.feedback.parsers.nsys import read_timeline
from burnish.feedback.tools import NSYS, find_tool, refuse
from burnish.feedback.watching import SUBJECT, Command, watch
from burnish.workers.machine import Crew

_PROBE_S = 15
_CALL_S = 45
_OPTIONS = "profile --trace=cuda,nvtx --sample=none --cpuctxsw=none --export=sqlite --output=system"
_OF_THE_CALL = "--capture-range=cudaProfilerApi --capture-range-end=stop --cuda-graph-trace=node"
_EXPORT = "system.sqlite"
_proven: set[str] = set()
_proving = threading.Lock()


def trace(crew: Crew, job: Job) -> Timeline | None:
    """None if it saw no work."""
    words = [_working_tool(crew), *_OPTIONS.split(), *_OF_THE_CALL.split(), *SUBJECT]
    with watch(crew, [Command(words)], job, _CALL_S) as (run,):
        return read_timeline(run.folder / _EXPORT, CALL)


def _working_tool(crew: Crew) -> str:
    """Some installations record, but lack what turns a recording into a report. An empty one shows that."""
    with _proving:
        if (tool := find_tool(NSYS)) not in _proven:
            with watch(crew, [Command([tool, *_OPTIONS.split(), "true"])], None, _PROBE_S) as (run,):
                if not (run.folder / _EXPORT).exists():
                    raise refuse(tool, "cannot make a report here")
            _proven.add(tool)
        return tool
