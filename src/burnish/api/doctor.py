"""What this machine has of the things that Burnish uses, with the fix for each one that it lacks."""

import importlib.metadata
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from burnish.core.errors import BurnishError, SetupError
from burnish.core.settings import JudgeSettings
from burnish.feedback.tools import tool_status
from burnish.report import units
from burnish.report.checkup import Checkup, Finding
from burnish.workers.confinement import landlock
from burnish.workers.confinement.policy import ALLOW_READ, ALLOW_WRITE, HOW_TO_LIFT, UNCONFINED, parts_off
from burnish.workers.confinement.trial import try_confinement
from burnish.workers.machine import Crew, Machine
from burnish.workers.worker import WorkerFailure

KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY")
_GUARDS = {
    "the network": ("tcp", "udp"),
    "others' sockets": ("socket",),
    "reading your files": ("read",),
    "writing outside its folder": ("write",),
    "the driver's environment": ("environment",),
    "signalling the judge": ("signal",),
    "leaving its process group": ("group",),
}


def examine(device: str | None = None) -> Checkup:
    device = JudgeSettings(device=device).device
    torch = _package("torch", (2, 11), "Run: pip install 'torch>=2.11'", required=True)
    findings = {
        "python": Finding(f"{platform.python_version()} ({sys.executable})"),
        "torch": torch,
        "triton": _package("triton", (3, 6), "GPU kernels need it. Run: pip install 'triton>=3.6'"),
        **({} if torch.fix else _hardware(device)),
        "c++": _program(
            [os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")],
            "Inductor needs it, and so do the compile and tuned baselines. Install g++, or set CXX.",
        ),
        "nvcc": _program(
            ["nvcc", str(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin", "nvcc"))],
            "Only CUDA C++ Programs need it. Install the CUDA toolkit, or set CUDA_HOME.",
        ),
        **{name: _tool(status) for name, status in tool_status().items()},
        "llm client": _package(
            "pydantic-ai-slim",
            (),
            "--llm PROVIDER:MODEL needs it. Run: pip install 'pydantic-ai-slim[openai,anthropic,google]'",
        ),
        "llm keys": _keys(),
        "charts": _package(
            "matplotlib", (3, 8), "Only the charts of reports need it. Run: pip install 'matplotlib>=3.8'"
        ),
        "mcp": _package("mcp", (2, 4), "Only `burnish mcp` needs it. Run: pip install 'mcp>=2.4,<3'"),
    }
    return Checkup(not any(f.required and f.fix for f in findings.values()), findings)


def _hardware(device: str | None) -> dict[str, Finding]:
    try:
        with Machine(device) as machine:
            environment, memory = machine.environment, units.size(machine.memory_bytes)
            found = f"{environment.device_name} ({environment.device}), {memory} free"
            findings = {"device": Finding(found, required=True), "cores": Finding(str(machine.cores))}
            return findings | {"confinement": confinement(machine)}
    except SetupError as error:
        return {"device": Finding("not usable", str(error), required=True)}


def confinement(machine: Machine) -> Finding:
    try:
        with Crew(machine) as crew:
            trial = try_confinement(crew)
    except (BurnishError, WorkerFailure, OSError) as error:
        return Finding("it cannot be tried", str(error), required=not isinstance(error, OSError))
    if trial.device_failure:
        fix = f"Give what it lacks in {ALLOW_READ} or {ALLOW_WRITE}. {HOW_TO_LIFT}"
        return Finding(f"a confined Program cannot use the device: {trial.device_failure}", fix, True)
    held = {words: all(trial.refused[name] for name in names) for words, names in _GUARDS.items()}
    kept, left = (", ".join(words for words in held if held[words] == side) for side in (True, False))
    found = f"a Program is kept from: {kept}" if kept else "none is in force"
    if not left:
        return Finding(found)
    if parts_off():
        cause = f"{UNCONFINED} is set."
    elif (version := landlock.version()) < landlock.SCOPES_VERSION:
        has = f"version {version}" if version else "none"
        cause = f"All of it needs Linux 6.12 or newer with Landlock; this system has {has}."
    else:
        cause = f"See whether TMPDIR, {ALLOW_READ} or {ALLOW_WRITE} opens too much, or seccomp is missing."
    return Finding(found, f"It is not kept from: {left}. {cause} Use a container for code that you distrust.")


def _package(name: str, least: tuple[int, ...], fix: str, *, required: bool = False) -> Finding:
    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return Finding(f"{name} is not installed", fix, required)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < least:
        return Finding(f"{name} {version} is too old", fix, required)
    return Finding(f"{name} {version}", None, required)


def _program(candidates: list[str], fix: str) -> Finding:
    path = next(filter(None, map(shutil.which, candidates)), None)
    return Finding(path) if path else Finding(f"{candidates[0]} is not found", fix)


def _tool(status: str) -> Finding:
    """`status` is a version, or says what is lost."""
    fix = "Only the agents' feedback uses it. Put NVIDIA's build of it on PATH, or set CUDA_HOME."
    return Finding(status, None if status[:1].isdigit() else fix)


def _keys() -> Finding:
    names = [name for name in KEY_VARIABLES if os.environ.get(name)]
    if names:
        return Finding("set: " + ", ".join(names))
    return Finding("none is set", f"The rules need none. For agents, set one of {', '.join(KEY_VARIABLES)}.")
