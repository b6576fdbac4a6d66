"""What the judge costs, and how true its clock is. Prints one JSON line for each measurement.

Usage: python benchmarks/judge.py [itself] [cost] [rate] [--device cuda] [--cores N] [--count N]
"""

import argparse
import contextlib
import json
import os
import secrets
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew, Machine

PROBLEM = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(256, 512), nn.Linear(512, 64)

    def forward(self, x):
        return self.down(self.up(x).relu())


def get_inputs():
    return [torch.randn(64, 256)]
"""
PLAIN = PROBLEM + "\n\nclass ModelNew(Model):\n    pass\n"
TRITON = (
    PROBLEM
    + """

import triton
import triton.language as tl


@triton.jit
def up_UNIQUE(x, weight, bias, out):
    rows, columns, steps = tl.arange(0, 64), tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 32)
    total = tl.zeros((64, 32), tl.float32)
    for k in range(0, 256, 32):
        left = tl.load(x + rows[:, None] * 256 + k + steps[None, :])
        right = tl.load(weight + columns[None, :] * 256 + k + steps[:, None])
        total += tl.dot(left, right, input_precision="ieee")
    total = tl.maximum(total + tl.load(bias + columns)[None, :], 0)
    tl.store(out + rows[:, None] * 512 + columns[None, :], total)


class ModelNew(Model):
    def forward(self, x):
        hidden = x.new_empty(64, 512)
        up_UNIQUE[(16,)](x, self.up.weight, self.up.bias, hidden)
        return self.down(hidden)
"""
)


class WatchedCrew(Crew):
    paused_s = 0.0
    """How long races have had the machine to themselves. More cores cannot shorten it."""

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        began = time.perf_counter()
        with super().exclusive():
            yield
        self.paused_s += time.perf_counter() - began


def judged(judge: Judge, source: str, final: bool = False) -> tuple[Verdict, float]:
    """As an agent's Program. Each has a kernel name of its own, so no cache spares it the compiler."""
    began = time.perf_counter()
    (verdict,) = judge.judge([Program(source.replace("UNIQUE", secrets.token_hex(6)), "agent")], final)
    if not verdict.correct:
        raise SystemExit(f"{verdict.reason}\n{verdict.log}")
    return verdict, time.perf_counter() - began


def itself(judge: Judge, count: int) -> dict[str, Any]:
    verdicts = [judged(judge, PLAIN, final=True)[0] for _ in range(count)]
    ratios = [(verdict.speedup or {})["eager"] for verdict in verdicts]
    return {
        "rounds": [len(verdict.rounds_ms) for verdict in verdicts],
        "ratios": [round(ratio.ratio, 4) for ratio in ratios],
        "within_3_percent": sum(abs(ratio.ratio - 1) <= 0.03 for ratio in ratios),
        "wins": sum(ratio.is_win for ratio in ratios),
    }


def cost(judge: Judge, source: str, count: int) -> dict[str, Any]:
    """One Program at a time. Its own build is the first call, where Triton compiles."""
    found = [judged(judge, source) for _ in range(count)]
    beyond = [seconds - (verdict.first_call_s or 0) * (source is TRITON) for verdict, seconds in found]
    return {
        "median_s": round(statistics.median(seconds for _, seconds in found), 3),
        "median_beyond_build_s": round(statistics.median(beyond), 3),
        "most_beyond_build_s": round(max(beyond), 3),
    }


def rate(judge: Judge, source: str, count: int, cores: int) -> dict[str, Any]:
    """Two Programs wait for each core, each asked for alone, as in a search."""
    began = time.perf_counter()
    with ThreadPoolExecutor(2 * cores) as threads:
        list(threads.map(lambda _: judged(judge, source), range(count)))
    return {"a_minute": round(60 * count / (time.perf_counter() - began), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=["itself", "cost", "rate"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, help="How many Programs each measurement judges.")
    parser.add_argument("--cores", type=int, help="Keeps the driver and all workers on so many cores.")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    settings = JudgeSettings(options.device, baselines=("eager",))
    with (
        Machine(options.device) as machine,
        WatchedCrew(machine) as crew,
        Judge(crew, Problem("small", PROBLEM), settings) as judge,
    ):
        sources = {"plain": PLAIN} | ({"triton": TRITON} if machine.environment.on_gpu else {})
        judged(judge, list(sources.values())[-1])  # A running search has its baseline and Triton's launcher.
        head = {"device": machine.environment.device_name, "cores": machine.cores}
        counts = {"itself": 20, "cost": 5, "rate": max(4, 3 * machine.cores)}
        for measure in options.measures:
            head["count"] = count = options.count or counts[measure]
            for name, source in list(sources.items())[: 1 if measure == "itself" else None]:
                crew.paused_s = 0.0
                if measure == "itself":
                    found = itself(judge, count)
                elif measure == "cost":
                    found = cost(judge, source, count)
                else:
                    found = rate(judge, source, count, machine.cores)
                found["mean_race_s"] = round(crew.paused_s / count, 3)
                print(json.dumps({"measure": measure, "program": name, **head, **found}), flush=True)


if __name__ == "__main__":
    main()
