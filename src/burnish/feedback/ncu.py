"""Runs Nsight Compute on one launch of one kernel."""

import re
import threading

from burnish.core.errors import Stopped
from burnish.feedback.job import Job
from burnish.feedback.parsers.ncu import Advice, Launch, errors, launches
from burnish.feedback.tools import refuse
from burnish.feedback.watching import SUBJECT, Command, watch
from burnish.workers.machine import Crew

_CALL_S = 40
_OPTIONS = (
    "--clock-control none --target-processes application-only --profile-from-start off --launch-count 1 "
    "--csv --page details --print-units base --kernel-name-base demangled"
)
_SECTIONS = (
    "SpeedOfLight LaunchStats Occupancy ComputeWorkloadAnalysis MemoryWorkloadAnalysis SchedulerStats "
    "WarpStateStats SourceCounters"
)
_FIGURES = {
    ("Compute (SM) Throughput", "%"): "compute at {:.0f}% of peak",
    ("Memory Throughput", "%"): "memory at {:.0f}%",
    ("DRAM Throughput", "%"): "DRAM at {:.0f}%",
    ("L1/TEX Hit Rate", "%"): "L1 hits {:.0f}%",
    ("L2 Hit Rate", "%"): "L2 hits {:.0f}%",
    ("Achieved Occupancy", "%"): "occupancy {:.0f}%",
    ("Theoretical Occupancy", "%"): "highest possible occupancy {:.0f}%",
    ("Waves Per SM", ""): "{:g} waves",
    ("Registers Per Thread", "register/thread"): "{:.0f} registers a thread",
    ("Static Shared Memory Per Block", "byte/block"): "{:.0f} bytes of static shared memory",
    ("Dynamic Shared Memory Per Block", "byte/block"): "{:.0f} bytes of dynamic shared memory",
    ("Local Memory Spilling Requests", ""): "{:.0f} spill requests",
}
_MOST_ADVICE = 5
_LONGEST_ADVICE = 450
_POINTER = re.compile(r"https?://|^(Check|See|Look at|Start by) ")
"""A sentence that sends its reader to a table or a manual."""
_SPELLED_OTHERWISE = re.compile(
    r"void|bool|char|short|int|long|float|double|signed|unsigned|const|true|false"
    r"|lambda|operator|anonymous|namespace"
)
_DENIED = re.compile(
    r"ERR_NVGPU|Failed to initialize|not supported|Unsupported GPU|not compatible|CUDA driver|lock file"
)
_CURES = {
    "ERR_NVGPUCTRPERM": (
        "may not read the GPU's counters (ERR_NVGPUCTRPERM)",
        "An administrator can allow that with the driver's NVreg_RestrictProfilingToAdminUsers=0.",
    ),
    "driver resource was unavailable": (
        "finds the GPU's counters held by another program",
        "If that is DCGM, `dcgmi profile --pause` frees them.",
    ),
}
_PLAIN_NUMBERS = {"LC_ALL": "C.UTF-8"}
"""Even its CSV follows the locale, in which 93.89 may be 93,89."""
_running = threading.Lock()
"""One at a time: another, paused while it holds the device's counters, would block this one."""


def measure(crew: Crew, tool: str, job: Job, kernel: str) -> str:
    sections = [f"--section={name}" for name in _SECTIONS.split()]
    words = [tool, *_OPTIONS.split(), *sections, "--kernel-name", f"regex:{pattern(kernel)}", *SUBJECT]
    while not _running.acquire(timeout=1):
        if crew.cancelled.is_set():
            raise Stopped("The work was cancelled.")
    try:
        with watch(crew, [Command(words, _PLAIN_NUMBERS)], job, _CALL_S) as (run,):
            output, failure, ended, started = run.output, run.failure, run.ended, run.started
    finally:
        _running.release()
    if found := launches(output):
        return described(found[0])
    for symptom, (fault, cure) in _CURES.items():
        if symptom in output:
            raise refuse(tool, fault, cure)
    cause = "".join(errors(output)[:1]).rstrip(".")
    if _DENIED.search(cause) or (ended and not started):
        raise refuse(tool, f"does not work here ({cause or 'it starts no program'})")
    otherwise = "it saw no such launch" if ended else "it passed its deadline"
    return f"No figures: {failure or cause or otherwise}."


def pattern(kernel: str) -> str:
    """Its name and first template arguments. Nsight Compute drops namespaces, and respells types."""
    words = re.findall(r"\b([A-Za-z_]\w*)\b(?!::)", kernel)
    names = [word for word in words if not _SPELLED_OTHERWISE.fullmatch(word)]
    is_template = bool(names) and f"{names[0]}<" in kernel
    arguments = re.sub(r"\([^()]*\)$", "", kernel)
    kept = [name for name in names[: 3 if is_template else 1] if name in arguments]
    return ".*".join(rf"\b{name}\b" for name in kept)


def described(launch: Launch) -> str:
    figures = [words.format(launch.figures[key]) for key, words in _FIGURES.items() if key in launch.figures]
    shown = launch.advice[:_MOST_ADVICE]
    shown += [advice for advice in launch.advice[_MOST_ADVICE:] if advice.rule == "SOLBottleneck"]
    head = f"{launch.duration_ns / 1e3:.1f} us with cold caches, grid {launch.grid}, block {launch.block},"
    return "\n".join([*map(_words, shown), f"Figures: {head} {', '.join(figures)}."])


def _words(advice: Advice) -> str:
    text = ""
    for sentence in re.split(r"(?<=[.)]) +(?=[A-Z])", advice.text):
        if not _POINTER.search(sentence) and (not text or len(text + sentence) < _LONGEST_ADVICE):
            text += f" {sentence}"
    if advice.gain is None:
        return f"-{text}"
    return (
        f"- Estimated gain {advice.gain:.0f}% {'of its time' if advice.is_overall else 'in one unit'}:{text}"
    )
