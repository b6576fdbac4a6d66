"""How long `burnish resume` takes on a journal of many judged Programs, for each strategy.

Usage: python benchmarks/resume.py FOLDER [--programs 3000] [--only STRATEGY] [--repeats 3]

The real search writes each journal into FOLDER, where a later call finds it again. Its replies are the
recorded ones beside this file (9 to 25 KB), each made distinct; its Verdicts and tool reports are made up.
The resumes that are timed are the real command, with nothing replaced.
"""

import argparse
import functools
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from burnish.agents import fitting
from burnish.api.config import settings_from
from burnish.api.journaled_lab import JournaledLab
from burnish.api.optimize import optimize, resume
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.verdict import Baseline, Judged, Kernel, OutputError, Ratio, Verdict
from burnish.llm import providers
from burnish.runs.run import JOURNAL, Run, read_result

HERE = Path(__file__).parent
PROBLEM = HERE.parent / "examples" / "conv_attention.py"
STRATEGIES = ("auto", "pike-b", "pike-o", "stitch")
LOG = "".join(f'  File "program.py", line {n}, in forward\n    y = launch(x, out)\n' for n in range(40))
REPORT = "".join(f"kernel_{n}: {n}.5 us, 41% of peak bandwidth, 64 registers\n" for n in range(40))
AGENDA = {"analysis": "Launches dominate. " * 20, "subtasks": [{"name": "fuse", "purpose": "Fuse the stem."}]}
REVIEW = {"status": "slow", "bottleneck": "memory", "evidence": "Low bandwidth. " * 20, "route": "optimize"}
_judge, _noted = JournaledLab.judge, JournaledLab.noted


class Recorded:
    def __init__(self) -> None:
        self._replies = [path.read_text() for path in sorted(HERE.glob("agents-h100-fp16/*.txt"))]

    async def complete(self, query: Query) -> Reply:
        code = random.Random(query.id).choice(self._replies)
        text = {
            "brainstormer": "".join(f"{n}. Fuse layer {n} with its activation.\n" for n in range(1, 11)),
            "planner": json.dumps(AGENDA),
            "verifier": json.dumps(REVIEW | {"change": "Load wider vectors. " * 10}),
        }.get(query.role) or re.sub("(?m)^class ModelNew", f"VERSION = {query.id!r}\n\n\\g<0>", code)
        return Reply(text, "recorded", len(query.prompt) // 3, len(text) // 3, 0.05, "stop")


def made_up(program: Program, final: bool) -> Verdict:
    """A third of the agents' Programs fail. The others lie between 0.7 and 2 times eager's speed."""
    dice = random.Random(program.id)
    if program.origin == "agent" and not (program.steps or final) and dice.random() < 1 / 3:
        return Verdict("failed", "The Program failed: RuntimeError: invalid argument.", log=LOG)
    speed = 1.1 if program.origin == "rules" else dice.uniform(0.7, 2)
    rounds = tuple(dice.uniform(0.99, 1.01) / speed for _ in range(9))
    return Verdict(
        "correct",
        "The Program passed every probe.",
        errors=(OutputError("the output", "drawn inputs", "norm", 1e-7, 3e-5),),
        relative_error=1e-7,
        outputs_checked=64,
        time_ms=1 / speed,
        rounds_ms=rounds,
        speedup={"eager": Ratio.of([1.0] * 9, rounds)},
        baselines={"eager": Baseline("eager", 1.0, 2**24, {"eager": "1 ms"})},
        peak_memory_bytes=2**24,
        first_call_s=0.5,
        kernels=tuple(Kernel(f"void fused_kernel_{n}<float, 128>", "program", 1, 0.1) for n in range(10)),
    )


async def judge(lab: JournaledLab, key: str, programs: Sequence[Program], final: bool = False) -> Any:
    if lab.journal.judged(lab.prefix + key) is None:
        judged = [Judged(program, made_up(program, final)) for program in programs]
        lab.journal.record_judged(lab.prefix + key, judged)
        lab.on_verdicts(judged)
    return await _judge(lab, key, programs, final)


async def noted(lab: JournaledLab, key: str, work: Callable[[], Any]) -> Any:
    if key.startswith("report/"):
        return await _noted(lab, key, lambda: REPORT)
    if key.startswith("stitch/"):  # The rules' Program, and as much again as a reply's code.
        source = lab.note(f"emit/{key.split('/')[1]}") + f"# {key}\n" * (16_000 // len(key))
        return await _noted(lab, key, lambda: source)
    return await _noted(lab, key, work)


def build(run: Path, strategy: str, programs: int) -> None:
    # StitchCUDA asks its Verifier about each Program. The others ask for ideas, `auto` once a Region.
    queries = 2 * programs + 3 if strategy == "stitch" else programs + 3
    settings = {
        "judge": {"device": "cpu", "baselines": ["eager"]},
        "search": {"strategy": strategy, "cache": False},
        "llm": {"spec": "command:true"},
        "auto": {"patience": programs},
        "stitch": {"iterations": 2 * programs},
        "budget": {"max_queries": queries},
    }
    with (
        mock.patch.multiple(JournaledLab, judge=judge, noted=noted),
        mock.patch.object(fitting, "estimated_tokens", functools.lru_cache(256)(fitting.estimated_tokens)),
        mock.patch.object(providers, "connect", return_value=Recorded()),
    ):
        if not Run.exists(run):
            optimize(PROBLEM, run, settings_from(settings))
        elif read_result(run).queries < queries:
            resume(run, {})


def resuming(run: Path, *flags: str) -> subprocess.Popen[bytes]:
    more = str(read_result(run).queries + 10)
    command = [sys.executable, "-m", "burnish", "resume", str(run), "--max-queries", more, *flags]
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)


def until_exit(run: Path) -> tuple[float, float]:
    began, driver = time.monotonic(), resuming(run, "--llm", "files")
    _, status, usage = os.wait4(driver.pid, 0)
    elapsed = time.monotonic() - began
    assert os.waitstatus_to_exitcode(status) == 3 and read_result(run).status == "waiting"
    return elapsed, usage.ru_utime + usage.ru_stime


def until_first_query(run: Path) -> tuple[float, float]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(600)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        began, driver = time.monotonic(), resuming(run, "--llm", "openai:none", "--llm-url", url)
        try:
            with server.accept()[0]:
                return time.monotonic() - began, sum(psutil.Process(driver.pid).cpu_times()[:4])
        finally:
            driver.kill()
            driver.wait()


def measure(run: Path, repeats: int) -> dict[str, Any]:
    with Run.open(run) as opened:
        programs = {item.program for item in opened.journal.all_judged()}
    figures: dict[str, Any] = {
        "agents_programs": sum(program.origin == "agent" and not program.steps for program in programs),
        "all_programs": len(programs),
        "journal_mb": round((run / JOURNAL).stat().st_size / 1e6),
    }
    for name, timed in {"files_to_exit": until_exit, "openai_to_first_query": until_first_query}.items():
        wall, cpu = zip(*(timed(run) for _ in range(repeats)), strict=True)
        figures[name] = {
            "wall_s": round(statistics.median(wall), 2),
            "cpu_s": round(statistics.median(cpu), 2),
        }
    return figures | {"load_average": round(os.getloadavg()[0], 1), "cores": os.cpu_count()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--programs", type=int, default=3000)
    parser.add_argument("--only", choices=STRATEGIES)
    parser.add_argument("--repeats", type=int, default=3)
    given, results = parser.parse_args(), {}
    for strategy in [given.only] if given.only else STRATEGIES:
        build(folder := given.folder / f"{strategy}-{given.programs}", strategy, given.programs)
        results[strategy] = measure(folder, given.repeats)
    print(json.dumps(results, indent=2))
