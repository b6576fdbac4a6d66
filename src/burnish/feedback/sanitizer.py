"""Runs compute-sanitizer's tools on a Program's first call, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from burnish.feedback.job import BUILD_LOG, STAND_INS, UNITS, Job
from burnish.feedback.listing import Listing, Unit
from burnish.feedback.parsers.sanitizer import Access, Fault, faults, trouble
from burnish.feedback.tools import refuse
from burnish.feedback.watching import SUBJECT, Command, Watched, watch
from burnish.workers.machine import Crew

_MOST_FINDINGS = 3
_MOST_ACCESSES = 4
_OPTIONS = (
    "--target-processes application-only --show-backtrace device --report-api-errors no "
    "--destroy-on-device-error kernel --print-limit 2000 "
    # It may be paused while it connects, and many may run at once.
    "--launch-timeout 0 --max-connections 64"
)
_OWN_OPTIONS = {
    "memcheck": "--padding 1024",
    # Single hazards are printed as they are found, and a crash loses what is still to be analysed.
    "racecheck": "--racecheck-report all --force-blocking-launches",
    "synccheck": "",
    "initcheck": "--check-api-memory-access no",
}
_LIBRARIES = [
    "^_ZN[0-9]+(at[0-9_]|c10|cublas|cudnn|cutlass|pytorch_flash)",
    "^(nvjet_|sm[0-9]+_xmma|cudnn|fmha_cutlass|(ampere|turing|volta)_)",
]
"""Mangled names of kernels that are only slow to check. The Program's own may be made up as it runs."""


@dataclass(frozen=True)
class Sanitized:
    text: str
    build_log: str
    compiled: list[Unit]


def sanitize(crew: Crew, tool: str, job: Job, listing: Listing, call_s: float) -> Sanitized:
    commands = _commands(tool, listing)
    with watch(crew, list(commands.values()), job, call_s) as watched:
        first = watched[0]
        if "Device not supported" in first.output:
            raise refuse(tool, "does not support this device")
        if all(run.ended and not run.started for run in watched):
            raise refuse(tool, "cannot start a program here")
        paths = sorted(first.folder.glob(f"{UNITS}/*/*"))
        compiled = [Unit(path.read_text(errors="replace"), path.name) for path in paths]
        texts = [_outcome(name, run, listing, compiled) for name, run in zip(commands, watched, strict=True)]
        return Sanitized("\n".join(texts), first.read(BUILD_LOG), compiled)


def described(output: str, listing: Listing, compiled: Sequence[Unit] = ()) -> list[str]:
    """The first few faults. Those on the Program's lines come before those in a library's kernels."""
    ours: dict[frozenset[str], str] = {}
    theirs: dict[frozenset[str], str] = {}
    for fault in faults(output):
        quotes = [line for access in fault.accesses for line in _quotes(access, listing, compiled)]
        found = ours if quotes else theirs
        found.setdefault(frozenset(quotes or [_kernel(fault)]), _words(fault, quotes))
    return [*ours.values(), *theirs.values()][:_MOST_FINDINGS]


def _commands(tool: str, listing: Listing) -> dict[str, Command]:
    # Triton's shared memory and barriers are the compiler's affair, and initcheck must see every write.
    triton = [f"^{function.name}$" for function in listing.triton_functions]
    for_cuda = {"racecheck": [*_LIBRARIES, "^triton_", *triton], "synccheck": _LIBRARIES}
    skipping = {"memcheck": _LIBRARIES, **(for_cuda if listing.units else {}), "initcheck": []}
    commands = {}
    for name, skipped in skipping.items():
        words = [tool, "--tool", name, *_OPTIONS.split(), *_OWN_OPTIONS[name].split()]
        words += ["--kernel-name-exclude", f"regex={'|'.join(skipped)}"] * bool(skipped)
        words += [*SUBJECT, *[STAND_INS] * (name in ("racecheck", "initcheck"))]
        # The caching allocator cuts tensors from large blocks, inside which every access looks valid.
        commands[name] = Command(words, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"})
    return commands


def _outcome(name: str, run: Watched, listing: Listing, compiled: Sequence[Unit]) -> str:
    if found := described(run.output, listing, compiled):
        return "\n".join([f"{name}:", *found])
    if not run.ended:
        return f"{name}: nothing found before it was stopped, unfinished."
    if cause := trouble(run.output) or run.failure:
        return f"{name}: nothing found before the call ended with: {cause}"
    is_whole = "didn't terminate successfully" not in run.output
    return f"{name}: nothing found{'' if is_whole else ' before the process crashed'}."


def _words(fault: Fault, quotes: Sequence[str]) -> str:
    head = f"- {fault.title} in {_kernel(fault)}" + f"; {fault.detail}" * bool(fault.detail)
    lines = list(dict.fromkeys(quotes))[:_MOST_ACCESSES] or ["It names none of the program's lines."]
    return "\n    ".join([head, *lines])


def _kernel(fault: Fault) -> str:
    return fault.accesses[0].frames[-1].function


def _quotes(access: Access, listing: Listing, compiled: Sequence[Unit]) -> Iterator[str]:
    label = f"{access.role} at " if access.role else ""
    for frame in access.frames:
        if line := listing.place(
            frame.file, frame.line, compiled=compiled, kernel=access.frames[-1].function
        ):
            yield label + listing.quote(line)
            label = "called from "
