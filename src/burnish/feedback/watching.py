"""Runs a Program under tools, in a disposable worker, without disturbing the judge's timing."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from burnish.core.plain import to_plain
from burnish.feedback.job import ENDED, FAILURE, JOB, ONE_GROUP, OUTPUT, Job
from burnish.workers.confinement.policy import Role, parts_off, problem_files
from burnish.workers.machine import Crew
from burnish.workers.worker import WorkerFailure

SUBJECT = (sys.executable, "-m", "burnish.feedback.subject")
_BUILD_S = 60
_ENOUGH_BYTES = 2**17
"""Several hundred findings. The sanitizer takes minutes over a fault that every thread has."""
_LONGEST_READ = 4 * 2**20


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Watched:
    """What one tool left behind, whether or not it came to its end."""

    folder: Path

    def read(self, name: str) -> str:
        try:
            with (self.folder / name).open("rb") as file:
                return file.read(_LONGEST_READ).decode(errors="replace")
        except OSError:
            return ""

    @property
    def output(self) -> str:
        return self.read(OUTPUT)

    @property
    def ended(self) -> bool:
        """Whether it ended by itself, and not at a deadline or for printing too much."""
        return (self.folder / ENDED).exists()

    @property
    def started(self) -> bool:
        """Whether the tool let its subject come as far as the Problem's own code."""
        return any((self.folder / name).exists() for name in ("problem.py", FAILURE))

    @property
    def failure(self) -> str:
        """The first line of what the Program raised."""
        return self.read(FAILURE).strip().partition("\n")[0][:300]


@contextlib.contextmanager
def watch(crew: Crew, commands: Sequence[Command], job: Job | None, call_s: float) -> Iterator[list[Watched]]:
    """Runs the commands side by side, each in a folder of its own that lasts as long as the context.

    Building can be paused like any other. The call cannot: a stopped process leaves its kernel running and
    its counters taken. So nothing is timed during it, and one that is measured has the machine to itself.
    """
    purpose = job.purpose if job else "check"
    with crew.building():
        worker = crew.spawn("burnish.feedback.host:Host")
        try:
            folders = [worker.folder / str(index) for index in range(len(commands))]
            with contextlib.suppress(WorkerFailure), contextlib.ExitStack() as turn:
                tools = list(filter(None, (shutil.which(command.words[0]) for command in commands)))
                role: Role = "profiler" if purpose == "measure" else "tool"
                worker.confine([*tools, *(problem_files(job.problem) if job else ())], role=role)
                for folder in folders:
                    folder.mkdir()
                    (folder / JOB).write_text(json.dumps(to_plain(job)))
                grouping = {} if parts_off() & {"groups", "tools"} else {ONE_GROUP: "1"}
                if purpose == "trace":  # Nsight Systems takes its subject out of the group that is paused.
                    turn.enter_context(crew.exclusive())
                    worker.wake()
                for folder, command in zip(folders, commands, strict=True):
                    words, variables = list(command.words), {**grouping, **command.variables}
                    worker.call(
                        "start", timeout=_BUILD_S, folder=folder.name, command=words, variables=variables
                    )
                worker.call("await_ready", timeout=2 * _BUILD_S, seconds=_BUILD_S if job else 0)
                turn.enter_context(crew.exclusive() if purpose == "measure" else crew.machine.quiet)
                worker.wake()
                worker.call("finish", timeout=call_s, enough_bytes=_ENOUGH_BYTES)
            with crew.machine.quiet:  # A process that ends can stall the device.
                worker.kill()
            _keep_plain_files(worker.folder)
            yield [Watched(folder) for folder in folders]
        finally:
            crew.dismiss(worker)


def _keep_plain_files(top: Path) -> None:
    """The driver is not confined: it would follow a link to any file, and wait for ever on a pipe."""
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *files)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                path.unlink()
