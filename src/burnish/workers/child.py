"""A worker's main loop: builds one object and calls its methods for the driver."""

import ctypes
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
from burnish.workers.confinement.enforcement import enforce
from burnish.workers.confinement.policy import Policy

LOG = "output.log"
CONFINE = "(confine)"
_PR_SET_PDEATHSIG = 1
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "can't allocate memory")


def serve(link: socket.socket, target: str, folder: Path) -> None:
    _settle_in(folder)
    servant = pkgutil.resolve_name(target)()
    while True:
        try:
            request = wire.receive(link)
        except EOFError:
            return
        try:
            method = _confine if request["method"] == CONFINE else getattr(servant, request["method"])
            reply = {"value": method(**request["arguments"])}
        except BaseException as error:  # The code under test may raise anything, SystemExit included.
            traceback.print_exc()
            reply = {"error": _describe(error)}
        wire.send(link, reply)


def _confine(policy: dict[str, Any]) -> None:
    enforce(from_plain(Policy, policy))


def _settle_in(folder: Path) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.chdir(folder)
    del sys.argv[1:]  # A user's file may parse arguments when it is imported.
    # A killed extension build leaves a lock that would hang the next one in a shared folder.
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "build")
    log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _describe(error: BaseException) -> dict[str, Any]:
    text = str(error).strip()
    return {
        "message": text if isinstance(error, ProblemError) else f"{type(error).__name__}: {text}",
        "problem": isinstance(error, ProblemError),
        "out_of_memory": isinstance(error, MemoryError) or any(sign in text for sign in _OUT_OF_MEMORY),
    }
