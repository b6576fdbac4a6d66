"""Finds NVIDIA's tools, and remembers for the rest of the process which of them cannot work here."""

import os
import re
import shutil
import subprocess

from burnish.workers.launcher import worker_environment

SANITIZER, NCU, NSYS = "compute-sanitizer", "ncu", "nsys"
_TOOLS = {
    SANITIZER: ("compute-sanitizer", "kernels are not checked for bad accesses and races"),
    NCU: ("Nsight Compute (ncu)", "the costliest kernel gets no hardware counters"),
    NSYS: ("Nsight Systems (nsys)", "system profiles come from torch.profiler"),
}
_VERSION_TIMEOUT_S = 20
_refusals: dict[str, str] = {}


class Unavailable(Exception):
    """Its message is the sentence that the user is told."""


def find_tool(name: str) -> str:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    if not (path := shutil.which(name) or shutil.which(f"{home}/bin/{name}")):
        raise Unavailable(_sentence(name, "is neither on PATH nor in CUDA_HOME"))
    if (path := os.path.abspath(path)) in _refusals:
        raise Unavailable(_refusals[path])
    return path


def refuse(path: str, cause: str, advice: str = "") -> Unavailable:
    """The tool is not tried again. `cause` follows its name in a sentence."""
    return Unavailable(
        _refusals.setdefault(path, f"{_sentence(os.path.basename(path), cause)} {advice}".strip())
    )


def tool_status() -> dict[str, str]:
    """Each tool's version, or what is lost without it. Only a real run shows whether it is denied."""
    return {name: _status(name) for name in _TOOLS}


def _status(name: str) -> str:
    try:
        command = [find_tool(name), "--version"]
        done = subprocess.run(
            command,
            env=worker_environment({}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_TIMEOUT_S,
        )
    except Unavailable:
        return f"not available, so {_TOOLS[name][1]}"
    except (OSError, subprocess.TimeoutExpired):
        done = None
    version = done and not done.returncode and re.search(rb"(?i)version (\d+(\.\d+)+)", done.stdout)
    return version[1].decode() if version else f"does not start, so {_TOOLS[name][1]}"


def _sentence(name: str, cause: str) -> str:
    title, loss = _TOOLS[name]
    return f"{title} {cause}, so {loss}."
