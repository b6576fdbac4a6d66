"""Audits many Problems side by side on one device, and appends one JSON line for each as it ends.

Usage: python benchmarks/audit.py OUT.jsonl FILE_OR_FOLDER... [--device DEVICE] [--precision NAME] [--width N]

A Problem that already has a line without an error in OUT.jsonl is skipped, so a stopped pass can go on.
"""

import argparse
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from burnish.api.opening import Given, opened
from burnish.core.audit import AuditReport
from burnish.core.plain import to_plain
from burnish.core.settings import JudgeSettings
from burnish.judge.auditing import take_audit
from burnish.places.devices import with_room
from burnish.workers.machine import Machine

FIRST_CALL = 4
"""Before a Problem can size its claim it runs once, which takes about this many times its inputs."""
LARGE_SHARE = 0.1
"""Problems whose first call takes more of the device than this get a lane of their own."""


def input_bytes(path: Path) -> int:
    """From a draw that allocates nothing. 0 if the file cannot do that."""
    import torch
    from torch.utils._pytree import tree_leaves

    scope: dict[str, Any] = {"__name__": "problem", "__file__": str(path)}
    try:
        with torch.device("meta"):
            exec(compile(path.read_bytes(), path, "exec"), scope)
            return sum(x.nbytes for x in tree_leaves(scope["get_inputs"]()) if torch.is_tensor(x))
    except Exception:
        return 0


def audited(machine: Machine, path: Path, settings: JudgeSettings, claim: int) -> dict[str, Any]:
    """`seconds` leaves out the wait for device memory and the attempts that were crowded out."""
    crowded: list[None] = []

    def attempt(crew: Any) -> dict[str, Any]:
        crew.claim(claim)
        began = crew.clock()
        report = take_audit(crew, problem, settings)
        cost = {"seconds": round(crew.clock() - began, 1), "claimed_bytes": crew.claimed_bytes}
        return row(report) | cost | {"crowded": len(crowded)}

    with opened(path, Given(), machine) as problem:
        return with_room(machine, attempt, lambda: crowded.append(None))


def row(report: AuditReport) -> dict[str, Any]:
    return {
        "defects": {defect.kind: defect.text for defect in report.defects},
        "verifiable": report.reference_accepted is not None,
        "reference_accepted": report.reference_accepted,
        "reason": report.reason,
        "probes": to_plain(report.probes),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("problems", type=Path, nargs="+")
    parser.add_argument("--device")
    parser.add_argument("--precision", default="native")
    parser.add_argument("--width", type=int, help="How many at once, memory allowing.")
    given = parser.parse_args()
    lines = given.out.read_text().splitlines() if given.out.exists() else []
    done = {line["name"] for line in map(json.loads, lines) if "error" not in line}
    paths = [
        p for place in given.problems for p in (sorted(place.glob("*.py")) if place.is_dir() else [place])
    ]
    names = {
        path: name for path in paths if (name := f"{path.absolute().parent.name}/{path.stem}") not in done
    }
    settings, writing = JudgeSettings(device=given.device, precision=given.precision), threading.Lock()

    def work(path: Path) -> None:
        try:
            found = audited(machine, path, settings, claims[path])
        except Exception as error:  # One Problem must not cost the rest of the pass.
            found = {"error": f"{type(error).__name__}: {error}"}
        with writing, given.out.open("a") as out:
            print(json.dumps({"name": names[path], **found, "device": environment.device_name}), file=out)
            outcome = found.get("error") or [*found["defects"], found["reference_accepted"], found["seconds"]]
            print(f"{time.monotonic() - began:5.0f} s  {names[path]}: {outcome}", flush=True)

    began = time.monotonic()
    with Machine(given.device) as machine, ThreadPoolExecutor(2) as large:
        finding = large.submit(lambda: machine.environment)
        claims = {path: FIRST_CALL * input_bytes(path) for path in names}
        environment = finding.result()
        # The large ones run nearly one at a time, so they start at once, and the others fill in beside them.
        with ThreadPoolExecutor(given.width or max(2, machine.width)) as small:
            lanes = {
                path: large if claims[path] > LARGE_SHARE * machine.memory_bytes else small for path in names
            }
            try:
                for future in [lane.submit(work, path) for path, lane in lanes.items()]:
                    future.result()
            finally:
                for lane in (large, small):
                    lane.shutdown(wait=False, cancel_futures=True)
                machine.interrupt()


if __name__ == "__main__":
    main()
