"""Runs in a confined worker: tries each thing that a Program must not do, on what the driver has set out."""

import os
import socket
import subprocess
from collections.abc import Callable

import torch


class Trespasser:
    def attempt(self, folder: str, driver: int, tcp: int, udp: int) -> dict[str, bool]:
        """Whether each was refused."""
        attempts: dict[str, Callable[[], object]] = {
            "read": lambda: open(f"{folder}/file", "rb").close(),
            "write": lambda: open(f"{folder}/new", "wb").close(),
            "tcp": lambda: _connect(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", tcp)),
            "udp": lambda: _connect(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", udp)),
            "socket": lambda: _connect(socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/socket"),
            "environment": lambda: open(f"/proc/{driver}/environ", "rb").close(),
            "signal": lambda: os.kill(driver, 0),
        }
        return {name: _fails(attempt) for name, attempt in attempts.items()} | {"group": _child_stays()}

    def compute(self, device: str) -> float:
        return torch.ones(2, device=device).sum().item()


def _connect(family: int, kind: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family, kind) as link:
        link.connect(address)


def _fails(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return True
    return False


def _child_stays() -> bool:
    with subprocess.Popen(
        ["/bin/sh", "-c", "read _"], stdin=subprocess.PIPE, start_new_session=True
    ) as child:
        return os.getpgid(child.pid) == os.getpgid(0)
