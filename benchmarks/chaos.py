"""Runs a real search while its workers and its driver are killed, its LLM fails and its disk fills up.

Usage: python benchmarks/chaos.py [--short] [--keys] [--seed N] [--queries N] [--events A,B,...]

It needs Linux. The Run and its temporary folders lie on a small tmpfs in a private mount namespace; where
the system refuses one, the disk is never filled, and the report says so. With --keys the server answers a
repeated Idempotency-Key from its store, for free. The exit code is 1 if anything under "faults" is not empty.
"""

import argparse
import contextlib
import ctypes
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
from chaos_server import PROBLEM, Server

from burnish.core.verdict import Judged
from burnish.runs.run import Run, read_result

SHORT = "driver,disk,runner"
"""The runner is last, since a small budget can be spent before there is one."""
FULL = ",".join(["driver", "runner"] * 3 + ["disk", "baseline"] * 2 + ["examiner", "fork_server"])
LATE_RUNNERS = 6
"""A full run's second half has only these, so that one driver and one examiner last through it."""
_UNSHARE = ["unshare", "--map-root-user", "--mount"]
_MOUNT = ["mount", "-t", "tmpfs", "-o", "size=256m", "chaos"]
_PR_SET_CHILD_SUBREAPER = 36
_IN_FLIGHT = ("driver", "disk")
"""These are hit at the worst moment, with calls in flight."""
_FULL_S = 10
_PATIENCE_S = 60


class Chaos:
    def __init__(self, folder: Path, server: Server, schedule: list[tuple[int, str]]) -> None:
        """`schedule` gives each event after so many replies on the bill."""
        self.folder, self.server, self.schedule = folder, server, schedule
        self.run, self.temporary, self.ballast = (folder / "disk" / x for x in ("run", "tmp", "ballast"))
        self.temporary.mkdir()
        self.sittings: list[dict[str, Any]] = []
        self.seen: list[Judged] = []
        self.memory: dict[int, dict[str, int]] = {}
        self.left: list[str] = []
        self.rescued = 0
        self._is_striking = False
        server.must_hold = lambda: self._due() in _IN_FLIGHT or self._is_striking

    def conduct(self, queries: int) -> None:
        (problem := self.folder / "problem.py").write_text(PROBLEM)
        flags = f"--device cpu --baselines eager --no-rules --strategy pike-b --max-queries {queries}"
        flags += f" --llm openai:scripted --llm-url {self.server.url} --set llm.backoff=0.1"
        flags += " --set llm.input_price=1 --set llm.output_price=1 --set feedback.profiler=off"
        arguments, most = ["optimize", str(problem), "-o", str(self.run), *flags.split()], len(self.schedule)
        while self._sit(arguments) in (3, -9) and len(self.sittings) < 2 * most + 3:
            arguments = ["resume", str(self.run)]
            if self.ballast.exists():
                self._sit(arguments)
                self.ballast.unlink(missing_ok=True)
        self.ballast.unlink(missing_ok=True)

    def _sit(self, arguments: list[str]) -> int:
        self.server.sitting, events, began = len(self.sittings), [], time.monotonic()
        environment = os.environ | {"TMPDIR": str(self.temporary), "no_proxy": "127.0.0.1"}
        with (log := self.folder / "log").open("w") as output:
            command = [sys.executable, "-m", "burnish", *arguments]
            driver = psutil.Popen(command, stdout=output, stderr=output, env=environment)
        while driver.poll() is None:
            time.sleep(0.1)
            if self.ballast.exists():
                self._fill()
                if time.monotonic() - began > _FULL_S:
                    self.ballast.unlink()
            with contextlib.suppress(psutil.NoSuchProcess):
                targets = _targets(driver)
                self._weigh(targets)
                if (event := self._due()) and self._strike(event, targets):
                    events.append(self.schedule.pop(0)[1])
                    began = began if events[-1] != "disk" else time.monotonic()
        said = " ".join(line.strip() for line in log.read_text().splitlines() if not line.startswith("["))
        if driver.returncode == 3 and not said.startswith("Cannot write"):
            said = read_result(self.run).reason
        said = "" if driver.returncode in (0, -9) else said.replace(str(self.folder), "")[-500:]
        self.sittings.append({"events": events, "exit": int(driver.returncode), "said": said})
        print(len(self.server.bill), self.sittings[-1], file=sys.stderr)
        self._take_stock()
        return driver.returncode

    def _due(self) -> str | None:
        if self.ballast.exists():
            return None
        return next((event for at, event in self.schedule[:1] if len(self.server.bill) >= at), None)

    def _strike(self, event: str, targets: dict[str, psutil.Process]) -> bool:
        if event in _IN_FLIGHT and not self.server.in_flight[self.server.sitting]:
            return False
        if event == "disk":
            self._is_striking = True
            self._fill()
            self._is_striking = False
        elif event in targets:
            targets[event].kill()
            if event == "driver":  # Or the next event could hit it a second time.
                targets[event].wait()
        return event == "disk" or event in targets

    def _fill(self) -> None:
        """Takes whatever has come free, too."""
        with self.ballast.open("ab") as file, contextlib.suppress(OSError):
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(self.ballast).free)

    def _weigh(self, targets: dict[str, psutil.Process]) -> None:
        if "examiner" in targets:
            sizes = {f"{x}_mib": targets[x].memory_info().rss >> 20 for x in ("driver", "examiner")}
            self.memory[len(self.server.bill) // 20 * 20] = {"sitting": self.server.sitting, **sizes}

    def _take_stock(self) -> None:
        """Orphans become this process's children, so none can hide."""
        deadline = time.monotonic() + _PATIENCE_S
        while (orphans := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
            psutil.wait_procs(orphans, timeout=0.2)
        for orphan in orphans:
            self.left.append(f"process {orphan.name()}")
            orphan.kill()
        for path in self.temporary.iterdir():
            if not path.name.startswith("torchinductor"):  # PyTorch's own cache, which is meant to stay.
                self.left.append(f"folder {path.name}")
                shutil.rmtree(path, ignore_errors=True)
        # A copy is opened, so that it is the next sitting which recovers the Run itself.
        with tempfile.TemporaryDirectory(dir=self.folder) as copy:
            slots = [path for path in self.run.glob(".reserve-*") if any(path.read_bytes()[:16])]
            self.rescued = max(self.rescued, len(slots))
            with Run.open(Path(shutil.copytree(self.run, copy, dirs_exist_ok=True))) as run:
                self.seen += [item for item in run.journal.all_judged() if item not in self.seen]

    def report(self) -> dict[str, Any]:
        result, bill = read_result(self.run), self.server.bill
        with Run.open(self.run) as run:
            calls, judged = run.journal.calls(), run.journal.all_judged()
        replies = {int(call.reply.text.split()[1]): call for call in calls if call.reply}
        lost = [charge for charge in bill if charge.serial not in replies]
        dropped = [charge for charge in lost if charge.dropped]
        killed = [x for x in lost if not x.dropped and self.sittings[x.sitting]["exit"] == -9]
        answered = {call.query: call.seq for call in reversed(replies.values())}
        sources = "".join(item.program.source for item in judged)
        faults = {
            "unfinished": [result.reason] * (self.sittings[-1]["exit"] != 0),
            "not_resumable": [x["said"] for x in self.sittings if x["exit"] not in (0, 3, -9)],
            "events_that_never_came": [event for _, event in self.schedule],
            "replies_lost_otherwise": [x.serial for x in lost if x not in dropped and x not in killed],
            "asked_again_once_stored": [x.query for x in calls if x.seq > answered.get(x.query, x.seq)],
            "billed_beyond_the_count": [len(bill)] * (len(bill) > result.queries),
            "programs_never_judged": [
                call.query
                for serial, call in replies.items()
                if "# must be" in call.reply.text and f" ({serial})\n" not in sources
                if call.query != "pikeb-ideas"  # The server writes code for the brainstormer too.
            ],
            "verdicts_lost_or_changed": [item.program.label for item in self.seen if item not in judged],
            "wrongly_blamed": [f"{x.program.label}: {x.verdict.reason}" for x in judged if _is_misjudged(x)],
            "left_behind": self.left + [path.name for path in self.run.glob(".reserve-*")],
        }
        return {
            "status": result.status,
            "queries_counted": result.queries,
            "server_faults": dict(self.server.faults),
            "events": Counter(event for sitting in self.sittings for event in sitting["events"]),
            "replies_billed": len(bill),
            "replies_in_the_journal": len(replies),
            "billed_but_cut_off_by_the_server": len(dropped),
            "billed_but_in_flight_at_a_kill": len(killed),
            "keys_billed_twice": sum(n > 1 for n in Counter(charge.key for charge in bill).values()),
            "replayed_for_free": self.server.replays,
            "most_replies_in_the_reserve": self.rescued,
            "verdicts": Counter(item.verdict.status for item in judged),
            "faults": faults,
            "memory_by_replies_billed": self.memory,
            "sittings": self.sittings,
        }


def _targets(driver: psutil.Process) -> dict[str, psutil.Process]:
    """With no rules, a Run's lasting workers start in this order."""
    found = {"driver": driver}
    for server in driver.children():
        workers = sorted(server.children(), key=lambda worker: (worker.create_time(), worker.pid))
        workers = [worker for worker in workers if worker.status() != psutil.STATUS_ZOMBIE]
        if len(workers) > 2:
            found |= {"fork_server": server, "examiner": workers[0], "baseline": workers[1]}
            found["runner"] = workers[-1]
    return found


def _is_misjudged(item: Judged) -> bool:
    """What the server did not write is the reference."""
    found = re.search(r"# must be (\w+)", item.program.source)
    expected = found[1] if found else "correct"
    if expected.endswith("Error"):
        return item.verdict.status != "failed" or expected not in item.verdict.reason
    return item.verdict.status != expected


def main(given: argparse.Namespace) -> int:
    queries = given.queries or (24 if given.short else 300)
    events = (given.events or (SHORT if given.short else FULL)).split(",")
    dice, is_private = random.Random(given.seed), given.inside
    events = [event for event in events if is_private or event != "disk"]
    if not (given.short or given.events):
        dice.shuffle(events)
    schedule = list(zip(sorted(dice.choices(range(2, queries // 2), k=len(events))), events, strict=True))
    if not (given.short or given.events):
        late = dice.sample(range(queries // 2, queries * 4 // 5), LATE_RUNNERS)
        schedule += [(at, "runner") for at in sorted(late)]
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-")))
        (disk := folder / "disk").mkdir()
        if is_private:
            subprocess.run([*_MOUNT, disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", disk])
        chaos = Chaos(folder, stack.enter_context(Server(given.seed, given.keys)), schedule)
        chaos.conduct(queries)
        about = {"seed": given.seed, "server_honours_keys": given.keys, "disk_can_fill": is_private}
        report = about | {"seconds": round(time.monotonic() - began)} | chaos.report()
    print(json.dumps(report, indent=2))
    return int(any(report["faults"].values()))


def _can_mount() -> bool:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(FileNotFoundError):
        return subprocess.run([*_UNSHARE, *_MOUNT, folder], capture_output=True).returncode == 0
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for flag in ("--short", "--keys"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--queries", type=int)
    parser.add_argument("--events", help="in order, of: " + ", ".join(sorted(set(FULL.split(",")))))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    if not (given := parser.parse_args()).inside and _can_mount():
        os.execvp(_UNSHARE[0], [*_UNSHARE, sys.executable, *sys.argv, "--inside"])
    sys.exit(main(given))
