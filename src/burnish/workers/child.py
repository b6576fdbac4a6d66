"""A worker's main loop: builds one object and calls its methods for the driver."""

import contextlib
import errno
import os
import pkgutil
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any

from burnish.core.errors import ProblemError
from burnish.core.plain import from_plain
from burnish.workers import wire
from burnish.workers.confinement import kernel
from burnish.workers.confinement.enforcement import enforce
from burnish.workers.confinement.policy import Policy

LOG = "output.log"
CONFINE = "(confine)"
"""A method that every worker has."""
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "can't allocate memory")
_LONGEST_ERROR = 2**16
_MOST_CAUSES = 8


def serve(link: socket.socket, target: str, folder: Path) -> None:
    _settle_in(folder)
    servant, pid = pkgutil.resolve_name(target)(), os.getpid()
    while True:
        try:
            request = wire.receive(link)
        except EOFError:
            return
        try:
            method = _confine if request["method"] == CONFINE else getattr(servant, request["method"])
            reply = {"value": method(**request["arguments"])}
        except BaseException as error:  # The code under test may raise anything, SystemExit included.
            with contextlib.suppress(OSError, ValueError):  # The disk may be full, or the stream closed.
                traceback.print_exc()
            reply = {"error": _describe(error)}
        if os.getpid() != pid:
            return  # The call forked, and only one process may answer it.
        try:
            wire.send(link, {"call": request["call"], **reply})
        except wire.Garbled as error:
            wire.send(link, {"call": request["call"], "error": _describe(error)})


def _confine(policy: dict[str, Any]) -> list[str]:
    return enforce(from_plain(Policy, policy))


def _settle_in(folder: Path) -> None:
    kernel.set_option(kernel.PARENT_DEATH_SIGNAL, signal.SIGKILL)
    kernel.set_option(kernel.ADOPT_ORPHANS)
    os.chdir(folder)
    del sys.argv[1:]  # A user's file may parse arguments when it is imported.
    # A killed extension build leaves a lock that would hang the next one in a shared folder.
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "build")
    log = os.open(LOG, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _describe(error: BaseException) -> dict[str, Any]:
    text = str(error).strip()
    message = text if isinstance(error, ProblemError) else f"{type(error).__name__}: {text}"
    return {
        "message": message[:_LONGEST_ERROR],
        "problem": isinstance(error, ProblemError),
        "out_of_memory": isinstance(error, MemoryError) or any(sign in text for sign in _OUT_OF_MEMORY),
        "denied": _denied(error),
    }


def _denied(error: BaseException | None) -> str | None:
    """The file that the system refused, "" if it refused something else, or None."""
    for _ in range(_MOST_CAUSES):
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM):
            return str(error.filename or "")
        # safetensors reports whatever keeps it from a file as the file's absence.
        if isinstance(error, FileNotFoundError) and os.path.isfile(path := str(error).partition(": ")[2]):
            return path
        error = error and (error.__cause__ or error.__context__)
    return None
