"""Finds what confinement holds on this machine, by trying it."""

import contextlib
import os
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from burnish.workers.machine import Crew
from burnish.workers.worker import WorkerFailure

_TIMEOUT_S = 300


@dataclass(frozen=True)
class Trial:
    refused: dict[str, bool]
    """By the names in `Trespasser.attempt`."""
    device_failure: str | None
    """Why a confined worker cannot compute on the device."""


def try_confinement(crew: Crew) -> Trial:
    worker = crew.spawn("burnish.workers.confinement.trespasser:Trespasser")
    with (
        tempfile.TemporaryDirectory(dir=worker.folder.parent) as folder,
        socket.socket(socket.AF_INET, socket.SOCK_STREAM) as tcp,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as local,
    ):
        Path(folder, "file").touch()
        tcp.bind(("127.0.0.1", 0))
        udp.bind(("127.0.0.1", 0))
        tcp.listen()
        with contextlib.suppress(OSError):  # A socket's path has at most 107 bytes.
            local.bind(f"{folder}/socket")
            local.listen()
        worker.confine()
        ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        refused = worker.call("attempt", timeout=_TIMEOUT_S, folder=folder, driver=os.getpid(), **ports)
        # What is not there cannot be opened, confined or not.
        refused["socket"] &= bool(local.getsockname())
        refused["environment"] &= sys.platform == "linux"
    try:
        worker.call("compute", timeout=_TIMEOUT_S, device=crew.machine.environment.device)
    except WorkerFailure as failure:
        return Trial(refused, str(failure).partition("\n")[0])
    return Trial(refused, None)
