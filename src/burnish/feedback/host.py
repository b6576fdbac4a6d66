"""Runs in a worker: starts tools as its own children, so that they pause and die with it."""

import contextlib
import os
import site
import subprocess
import time
from pathlib import Path

import psutil

from burnish.feedback.job import ENDED, GO, HOME, OUTPUT, READY

_POLL_S = 0.02


class Host:
    def __init__(self) -> None:
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, folder: str, command: list[str], variables: dict[str, str]) -> None:
        own = {
            "TORCH_EXTENSIONS_DIR": str(Path(folder, "build").absolute()),
            # NVIDIA's tools write settings in the home folder, and they may not write in the user's.
            "HOME": os.getcwd(),
            HOME: str(Path.home()),
            "PYTHONUSERBASE": site.getuserbase(),
            # On some platforms they would reach their subject over TCP.
            "NV_COMPUTE_PROFILER_LOCAL_CONNECTION_OVERRIDE": "uds",
            "NV_COMPUTE_SANITIZER_LOCAL_CONNECTION_OVERRIDE": "uds",
        }
        with Path(folder, OUTPUT).open("ab") as output:
            self._running[folder] = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | own | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def await_ready(self, seconds: float) -> None:
        """It counts its own sleeps, so that time spent paused is not the build's."""
        for _ in range(int(seconds / _POLL_S)):
            if all(
                p.poll() is not None or Path(folder, READY).exists() for folder, p in self._running.items()
            ):
                return
            time.sleep(_POLL_S)

    def finish(self, enough_bytes: int) -> None:
        """Lets every subject make its call. A tool is ended once it has printed enough."""
        for folder in self._running:
            Path(folder, GO).touch()
        while self._running:
            for folder, process in list(self._running.items()):
                if process.poll() is not None:
                    Path(folder, ENDED).touch()
                elif Path(folder, OUTPUT).stat().st_size > enough_bytes:
                    _kill(process.pid)
                else:
                    continue
                del self._running[folder]
            time.sleep(_POLL_S)


def _kill(pid: int) -> None:
    tool = psutil.Process(pid)
    family = [*tool.children(recursive=True), tool]
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
