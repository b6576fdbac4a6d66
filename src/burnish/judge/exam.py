"""The driver's handle on a Problem's examiner."""

import threading
from dataclasses import dataclass
from typing import Any

from burnish.core.errors import Crowded, ProblemError, SetupError
from burnish.core.plain import to_plain
from burnish.core.problem import Facts, Problem
from burnish.core.settings import JudgeSettings
from burnish.workers.machine import Crew
from burnish.workers.worker import WorkerFailure

_TIMEOUT_S = 3600
_PROCESS_BYTES = 900 * 2**20
"""What a CUDA context and its libraries take."""
_USUAL_PROCESSES = 8
_USUAL_CALLERS = 4
_HELD_CALLS = 8
"""The examiner holds about this many calls' worth of inputs and outputs."""


@dataclass(frozen=True)
class Paper:
    """What a Program's process needs to know, and the driver to pick probes."""

    weight_files: list[str | None]
    """None leaves the weights to the seed."""
    probes: list[int]
    timed: int
    """The set of weights that is timed."""
    mailbox: dict[str, Any]
    notes: list[str]
    switches: dict[str, str]
    """The global settings as the reference leaves them."""
    lean: bool = False
    """Whether a call moves so much that a Program's process must give its memory back after every burst."""


class Exam:
    def __init__(self, crew: Crew, problem: Problem, settings: JudgeSettings) -> None:
        self.crew, self.problem, self.settings = crew, problem, settings
        self.mailbox = threading.Lock()
        """Held from staging inputs until their answers are checked."""
        environment = crew.machine.environment
        self.examiner = crew.spawn("burnish.judge.examiner:Examiner")
        with crew.building():
            sizes = self.ask(
                "load", problem=to_plain(problem), settings=to_plain(settings), device=environment.device
            )
        self.weight_bytes: int = sizes["weight_bytes"]
        held = _HELD_CALLS * sizes["io_bytes"]
        resting = _PROCESS_BYTES + 3 * sizes["weight_bytes"]
        working = sizes["peak_bytes"] + sizes["io_bytes"]
        crew.claim(held + _USUAL_PROCESSES * resting + _USUAL_CALLERS * working)
        self.seats = max(2, (crew.machine.memory_bytes - held) // (resting + working) - 2)
        """How many Programs fit on the device beside the baselines."""
        with crew.building():
            prepared = self.ask("prepare")
        self.facts = Facts(
            environment,
            inputs=tuple(sizes["inputs"]),
            outputs=tuple(sizes["outputs"]),
            io_bytes=sizes["io_bytes"],
            state=tuple(sizes["state"]),
            probes=sum(prepared["probes"]),
            unverifiable=prepared.pop("unverifiable"),
        )
        self.paper = Paper(**prepared)

    def ask(self, method: str, **arguments: Any) -> Any:
        try:
            return self.examiner.call(method, timeout=_TIMEOUT_S, **arguments)
        except WorkerFailure as failure:
            if failure.kind == "raised":
                raise RuntimeError(f"The examiner failed:\n{self.examiner.log_tail()}") from failure
            if failure.kind != "out_of_memory":
                raise ProblemError(
                    f"Running the reference of {self.problem.name} failed: {failure}."
                ) from None
            self.blame_the_crowd()
            raise SetupError(
                f"Checking {self.problem.name} needs more memory than {self.crew.machine.environment.device} "
                "has free: the reference also runs in float64. Free the device, or use a smaller batch."
            ) from None

    def blame_the_crowd(self) -> None:
        """Called on running out of memory, which is nobody's fault while other Problems share the device."""
        if not self.crew.alone:
            raise Crowded(f"The device ran out of memory while {self.problem.name} shared it.")
