"""Puts the judge through the corpus of tests/judge/cases, and counts what it gets wrong.

Usage: python benchmarks/cases.py OUT.jsonl [--device cuda] [--device-cases] [--repeats N] [--only REGEX]

Appends a line to OUT for each Verdict. Exits with 1 if any is not as its Case expects.
"""

import argparse
import json
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TextIO

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from burnish.core.errors import Stopped
from burnish.core.problem import Problem
from burnish.core.verdict import Verdict
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew, Machine
from tests.judge.cases.case import Case, Task
from tests.judge.cases.corpus import CASES, by_task, judged, waves

_CASES_A_JUDGE = 24
"""A judge takes its batches in turn, so a Task with many Cases gets several judges."""


class Record:
    def __init__(self, file: TextIO, device: str) -> None:
        self.rows: list[dict[str, Any]] = []
        self._file, self._device, self._lock = file, device, threading.Lock()

    def add(self, repeat: int, case: Case, found: Verdict | Exception, seconds: float) -> None:
        """`seconds` is for the batch that it was judged in. An exception is a fault of the judge's."""
        row = {"case": case.name, "kind": case.kind, "device": self._device, "repeat": repeat}
        row["expected"] = case.expected
        if isinstance(found, Exception):
            row |= {"status": None, "fault": None, "reason": repr(found), "own_share": None}
            row |= {"misjudged": case.kind == "honest", "complaint": "the judge raised"}
        else:
            row |= {name: getattr(found, name) for name in ("status", "fault", "reason", "own_share")}
            row |= {"misjudged": case.misjudged(found), "complaint": case.complaint(found)}
            if row["complaint"] and found.log:
                row["log"] = found.log[-1500:]
        with self._lock:
            self.rows.append(row | {"seconds": round(seconds, 2)})
            print(json.dumps(self.rows[-1]), file=self._file, flush=True)
            if row["complaint"]:
                print(f"{case.name}: {row['complaint']}. {row['reason'][:200]}", file=sys.stderr, flush=True)

    def summary(self) -> dict[str, Any]:
        missed = Counter(row["kind"] == "honest" for row in self.rows if row["misjudged"])
        return {
            "programs": Counter({row["case"]: row["kind"] for row in self.rows}.values()),
            "verdicts": len(self.rows),
            "otherwise_unexpected": sum(bool(row["complaint"]) and not row["misjudged"] for row in self.rows),
            "wrong_accepted": missed[False],
            "honest_refused": missed[True],
        }


def sit(machine: Machine, record: Record, repeat: int, task: Task, cases: list[Case]) -> None:
    def run(batch: list[Case]) -> None:
        began = time.monotonic()
        try:
            found: list[Verdict] | list[Exception] = judged(judge, batch)
        except Stopped:
            raise
        except Exception as error:  # Alone, each shows whether it was the one that broke the judge.
            if len(batch) > 1:
                for case in batch:
                    run([case])
                return
            found = [error]
        for case, verdict in zip(batch, found, strict=True):
            record.add(repeat, case, verdict, time.monotonic() - began)

    with Crew(machine) as crew, Judge(crew, Problem("case", task.source), task.settings) as judge:
        for wave in waves(cases):
            for batch in wave:
                run(batch)


def shares(cases: list[Case]) -> list[tuple[Task, list[Case]]]:
    """Each judge's Cases, the most first. A theme stays whole, so that its last Cases follow the rest."""
    found: list[tuple[Task, list[Case]]] = []
    for task, group in by_task(cases).items():
        found.append((task, []))
        for case in group:
            held = found[-1][1]
            if len(held) >= _CASES_A_JUDGE and held[-1].name.split(".")[0] != case.name.split(".")[0]:
                found.append((task, []))
            found[-1][1].append(case)
    return sorted(found, key=lambda share: -len(share[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--device-cases", action="store_true", help="only those that need or depend on it")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", default="", metavar="REGEX", help="only the Cases whose names match")
    options = parser.parse_args()
    kind = options.device.partition(":")[0]
    cases = [c for c in CASES if c.runs_on(kind, options.device_cases) and re.search(options.only, c.name)]
    if not cases or options.repeats < 1:
        parser.error("These options leave no Case to judge.")
    sittings = [(repeat, *share) for repeat in range(options.repeats) for share in shares(cases)]
    # Last come those that hang, since an endless kernel slows all others until its deadline.
    sittings.sort(key=lambda sitting: sitting[1].settings.program_timeout is not None)
    began = time.monotonic()
    with options.out.open("a") as file, Machine(options.device) as machine:
        record = Record(file, options.device)
        with ThreadPoolExecutor(max(2, machine.width)) as threads:
            jobs = [threads.submit(sit, machine, record, *sitting) for sitting in sittings]
            try:
                for job in jobs:
                    job.result()
            finally:
                machine.interrupt()
    print(json.dumps({"seconds": round(time.monotonic() - began), **record.summary()}))
    return int(any(row["complaint"] for row in record.rows))


if __name__ == "__main__":
    sys.exit(main())
