"""What one worker is allowed, as the driver decides it from its caller and the user's variables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from burnish.core.errors import UsageError
from burnish.core.problem import Problem

ALLOW_READ, ALLOW_WRITE, UNCONFINED = "BURNISH_ALLOW_READ", "BURNISH_ALLOW_WRITE", "BURNISH_UNCONFINED"
PARTS = ("files", "network", "sockets", "signals", "groups", "privileges", "tools")
HOW_TO_LIFT = f"{UNCONFINED}=all turns confinement off."

Role = Literal["program", "tool", "profiler"]
"""A tool talks to the process that it watches. A profiler is a tool that also reads the GPU's counters."""

_QUOTED = re.compile(r"""(?<=["'])[^"'\\\n\0]{1,1024}(?=\\*["'])""")


@dataclass(frozen=True)
class Policy:
    readable: tuple[str, ...]
    writable: tuple[str, ...]
    parts: tuple[str, ...]
    """Those of `PARTS` that are on."""
    role: Role


def policy(readable: Sequence[str], writable: Sequence[str], role: Role) -> Policy:
    off = parts_off()
    return Policy(
        (*map(os.path.abspath, readable), *_paths(ALLOW_READ)),
        (*map(os.path.abspath, writable), *_paths(ALLOW_WRITE)),
        () if role != "program" and "tools" in off else tuple(part for part in PARTS if part not in off),
        role,
    )


def parts_off() -> set[str]:
    names = set(os.environ.get(UNCONFINED, "").replace(",", " ").split())
    for name in names - {"all", *PARTS}:
        raise UsageError(f"{UNCONFINED} has {name!r}. Give all, or some of {', '.join(PARTS)}, with commas.")
    return set(PARTS) if "all" in names else names


def problem_files(problem: Problem) -> list[str]:
    """Its tensor files, and the data files that its source names in quotes.

    A name counts if it is an absolute path, or lies in a folder that another name gives. The source of a
    Problem that uses `__file__` names its own folder. No folder is opened whole, and no hidden file.
    """
    files = [os.path.join(problem.folder, name) for name in problem.files]
    if problem.kind == "region":  # Not the user's words.
        return files
    quoted = {os.path.expanduser(text) for text in _QUOTED.findall(f"{problem.source}\n{problem.harness}")}
    names = {text.strip("/") for text in quoted} - {""}
    pending, seen = [text for text in quoted if os.path.isabs(text) and text.strip("/")], set()
    while pending:
        path = os.path.normpath(pending.pop())
        if os.path.basename(path).startswith(".") or (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if os.path.isfile(path):
            files.append(path)
        elif os.path.isdir(path):
            inside = (os.path.join(path, name) for name in names if name.strip("./"))
            pending += filter(os.path.exists, inside)
    return files


def refusal_of_problem(path: str) -> str:
    head = "The problem's code also runs in each Program's process, which is confined"
    if not path:
        return f"{head} and has no network. Make it work from local files. {HOW_TO_LIFT}"
    return (
        f"{head} and may not open {path}. Add that file or its folder to {ALLOW_READ}, "
        f"or to {ALLOW_WRITE} if it is written. {HOW_TO_LIFT}"
    )


def refusal_of_program(message: str) -> str:
    first, _, rest = message.partition("\n")
    return (
        f"{first} (a Program is confined: it has no network and none of the user's files, "
        f"and writes only in its working folder or through tempfile)\n{rest}"
    ).rstrip()


def _paths(variable: str) -> list[str]:
    paths = [os.path.expanduser(path) for path in os.environ.get(variable, "").split(os.pathsep) if path]
    for path in paths:
        if not os.path.exists(path):
            raise UsageError(f"{variable} has {path}, which does not exist. Part paths with '{os.pathsep}'.")
    return [os.path.abspath(path) for path in paths]
