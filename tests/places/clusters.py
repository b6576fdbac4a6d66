"""A real Dask scheduler and its workers, as subprocesses that share no folder and listen on loopback only."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.processes import is_gone, wait_until

LOOPBACK = "127.0.0.1"
SOURCE = Path(__file__).parents[2] / "src"
_QUIET = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]


class LocalCluster:
    def __init__(self, folder, on_gpu=False, flags=()):
        self.folder, self._on_gpu, self._flags = folder, on_gpu, list(flags)
        self.workers = []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        self.address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        left = [self.scheduler, *self.workers]
        left += [child for process in left for child in descendants(process)]
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        wait_until(lambda: all(map(is_gone, left)))

    def add_worker(self, nanny=False, source=SOURCE):
        name = f"worker{len(self.workers)}"
        flags = [
            "--nthreads",
            "1",
            "--nanny" if nanny else "--no-nanny",
            "--local-directory",
            self.folder / name,
        ]
        self.workers.append(self._start(name, "worker", self.address, *flags, source=source))
        return self.workers[-1]

    def await_workers(self):
        logs = [self.folder / f"worker{index}/log" for index in range(len(self.workers))]
        wait_until(lambda: all("Registered to" in log.read_text() for log in logs))

    def listening(self):
        """The host of every socket that any of its processes listens on."""
        roots = [process for process in (self.scheduler, *self.workers) if not is_gone(process)]
        hosts = set()
        for process in [*roots, *(child for root in roots for child in descendants(root))]:
            with contextlib.suppress(psutil.Error):
                hosts |= {link.laddr.ip for link in process.net_connections() if not link.raddr}
        return hosts

    def _start(self, name, *arguments, source=SOURCE):
        (home := self.folder / name).mkdir()
        paths = os.pathsep.join([str(source), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = os.environ | {"TMPDIR": str(home), "PYTHONPATH": paths}
        environment |= {} if self._on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
        words = [sys.executable, "-m", f"distributed.cli.dask_{arguments[0]}", *arguments[1:]]
        with (home / "log").open("w") as log:
            words = list(map(str, [*words, *_QUIET, *self._flags]))
            return psutil.Popen(words, cwd=home, env=environment, stdout=log, stderr=subprocess.STDOUT)


def descendants(process):
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def at_work(worker):
    """What its fork server has started."""
    found = []
    for child in descendants(worker):
        with contextlib.suppress(psutil.Error):
            if "burnish.workers.forkserver" in child.parent().cmdline() and not is_gone(child):
                found.append(child)
    return found
