"""What one evaluation costs the driver, the Dask scheduler and the journal. Linux only.

Usage: python benchmarks/cluster.py [--evaluations 300] [--idle-workers 100]

It starts a scheduler and workers on 127.0.0.1. The worker judges the Program once, and then gives that
Verdict again at once, so that only the cost of getting there and back is left. Costs are CPU time.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import hashlib
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from distributed import Client, Worker

from burnish.core.problem import WEIGHTS, Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings, Settings
from burnish.core.verdict import Judged
from burnish.graph.sections import unchanged
from burnish.places.devices import devices_for
from burnish.places.pool import Pool, Team
from burnish.places.requests import Card, Request
from burnish.places.spread import Spread
from burnish.places.station import Station
from burnish.problems.files import read_problem
from burnish.runs.run import JOURNAL, Run
from burnish.workers.machine import Machine

PROBLEM = Path(__file__).parents[1] / "examples" / "conv_attention.py"
HOST = "127.0.0.1"
QUIET = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
PROGRAM_BYTES = 16_000
FILE_BYTES = 2**29
WAIT_S = 10


def replay_verdicts() -> None:
    """Runs in the worker. A Program labelled `slow` takes `WAIT_S`."""
    judge, kept = Station.judge, []

    def again(station: Station, programs: list[Program], final: bool) -> Any:
        if not kept:
            kept.extend(judge(station, programs, final))
        time.sleep(WAIT_S * (programs[0].label == "slow"))
        return kept

    Station.judge = again


def socket_bytes() -> int:
    """Runs in the scheduler: sent and received on all its open connections."""
    total = 0
    for link in psutil.Process().net_connections("tcp"):
        with socket.socket(fileno=os.dup(link.fd)) as copy:
            total += sum(struct.unpack_from("QQ", copy.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 160), 120))
    return total


async def idle(address: str, count: int, folder: str) -> None:
    options = {"host": HOST, "dashboard": False, "dashboard_address": f"{HOST}:0", "local_directory": folder}
    for _ in range(count):
        await Worker(address, nthreads=1, **options)
    await asyncio.Event().wait()


class Thousand:
    """A Site of so many places, which answer at once."""

    title, queued_s = "", 0.0

    def __init__(self, card: Card) -> None:
        self._card, self._census = card, {str(index): [] for index in range(1000)}

    def census(self) -> dict[str, list[str]]:
        return self._census

    def describe(self, places: list[str], _: threading.Event) -> dict[str, Card]:
        return {place: dataclasses.replace(self._card) for place in places}

    def visit(self, *_: str) -> "Thousand":
        return self

    def ask(self, *_: object) -> None: ...

    end = close = ask


@contextlib.contextmanager
def started(*words: object) -> Iterator[psutil.Popen]:
    process = psutil.Popen([sys.executable, *map(str, words)], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def measure(watcher: Client, what: str, count: float, work: Callable[[], object]) -> None:
    def reading() -> tuple[float, float, int]:
        remote = watcher.run_on_scheduler
        return time.process_time(), remote(time.process_time), remote(socket_bytes)

    before = reading()
    work()
    driver, scheduler, moved = ((b - a) / count for a, b in zip(before, reading(), strict=True))
    print(f"{what}: driver {1e3 * driver:.3g} ms, scheduler {1e3 * scheduler:.3g} ms and {moved:,.0f} bytes")


def on_cluster(watcher: Client, address: str, problem: Problem, programs: list[Program], folder: Path) -> Any:
    settings = JudgeSettings(baselines=("eager",), cluster=address)
    watcher.run(replay_verdicts)
    with devices_for(settings) as pool, Team(pool) as team, ThreadPoolExecutor(100) as threads:
        station = Spread(team, problem, settings)
        (verdict,) = station.judge(programs[:1])
        assert verdict.correct, verdict.reason

        def judge_all(some: list[Program], at_a_time: int) -> None:
            for start in range(0, len(some), at_a_time):
                list(threads.map(lambda program: station.judge([program]), some[start : start + at_a_time]))

        measure(watcher, "one evaluation", len(programs), lambda: judge_all(programs, 10))
        slow = [dataclasses.replace(programs[0], label="slow")] * 100
        measure(watcher, f"one evaluation of {WAIT_S} s", len(slow), lambda: judge_all(slow, len(slow)))

        (folder / WEIGHTS).write_bytes(data := os.urandom(FILE_BYTES))
        heavy = dataclasses.replace(
            problem, files={WEIGHTS: hashlib.sha256(data).hexdigest()}, folder=str(folder)
        )
        sending = Spread(team, heavy, settings)
        measure(watcher, "one GB of tensors", FILE_BYTES / 1e9, lambda: sending.judge(programs[:1]))
        return verdict, Card(pool.environment, 1)


def on_driver(problem: Problem, judged: list[Judged], card: Card, folder: Path) -> None:
    with Run.create(folder / "run", problem, Settings()) as run:
        cpu, wall = time.process_time(), time.monotonic()
        for index, item in enumerate(judged):
            run.journal.record_judged(str(index), [item])
        cpu, wall = (1e3 * s / len(judged) for s in (time.process_time() - cpu, time.monotonic() - wall))
    size = sum(path.stat().st_size for path in (folder / "run").glob(f"{JOURNAL}*")) / len(judged)
    print(
        f"one Verdict in the journal: {cpu:.3g} ms, {wall:.3g} ms of waiting for the disk, {size:,.0f} bytes"
    )

    with Pool(Thousand(card), Machine("cpu")) as pool, contextlib.ExitStack() as stack:
        request = Request("", problem, JudgeSettings(), "judge")
        teams = [stack.enter_context(Team(pool)) for _ in range(100)]
        for _ in range(2):  # The first round finds each a home.
            cpu = time.process_time()
            for team in teams:
                team.ask(request, True, lambda: True)
        print(f"routing among 1,000 places: driver {1e3 * (time.process_time() - cpu) / len(teams):.3g} ms")


def main(evaluations: int, idle_workers: int) -> None:
    problem = read_problem(PROBLEM)
    padding = "# " + "x" * PROGRAM_BYTES
    programs = [
        Program(f"{unchanged(problem.source)}\n# {i}\n{padding}"[:PROGRAM_BYTES]) for i in range(evaluations)
    ]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        file = (folder := Path(name)) / "scheduler.json"
        stack.enter_context(
            started("-m", "distributed.cli.dask_scheduler", *QUIET, "--port", 0, "--scheduler-file", file)
        )
        while not (file.exists() and file.read_text()):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        watcher = stack.enter_context(Client(address, set_as_default=False))
        with started(
            "-m", "distributed.cli.dask_worker", address, *QUIET, "--no-nanny", "--local-directory", name
        ):
            watcher.wait_for_workers(1)
            verdict, card = on_cluster(watcher, address, problem, programs, folder)
        on_driver(problem, [Judged(program, verdict) for program in programs], card, folder)
        with started(__file__, "--idle", address, name, "--idle-workers", idle_workers):
            watcher.wait_for_workers(idle_workers)
            time.sleep(WAIT_S)
            present = watcher.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.workers))
            measure(watcher, f"one second of {present} idle workers", WAIT_S, lambda: time.sleep(WAIT_S))
            measure(
                watcher,
                f"one census of {present} workers",
                200,
                lambda: [watcher.has_what() for _ in range(200)],
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=300)
    parser.add_argument("--idle-workers", type=int, default=100)
    parser.add_argument("--idle", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.idle:
        asyncio.run(idle(given.idle[0], given.idle_workers, given.idle[1]))
    else:
        main(given.evaluations, given.idle_workers)
