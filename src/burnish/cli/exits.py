"""How a command ends: its exit code, and what an error or a signal prints."""

import functools
import signal
import traceback
from collections.abc import Callable
from enum import IntEnum
from types import FrameType
from typing import Any

import typer

from burnish.core.errors import BurnishError, Halt
from burnish.runs.disk import DiskFull


class Exit(IntEnum):
    DONE = 0
    NOT_CORRECT = 1
    USAGE = 2
    RESUMABLE = 3
    BUG = 70


EXIT_FOR_RUN = {
    "improved": Exit.DONE,
    "unchanged": Exit.DONE,
    "unverifiable": Exit.NOT_CORRECT,
    "waiting": Exit.RESUMABLE,
    "stopped": Exit.RESUMABLE,
}


def exiting(command: Callable[..., Exit]) -> Callable[..., None]:
    """Wraps each command, because around the whole app typer would already have turned Ctrl-C into 130."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            code = command(**arguments)
        except (Halt, DiskFull) as halt:
            code = _say(str(halt), Exit.RESUMABLE)
        except BurnishError as error:
            code = _say(f"Error: {error}", Exit.USAGE)
        except KeyboardInterrupt:
            code = _say("Stopped.", Exit.RESUMABLE)
        except Exception:
            code = report_bug(traceback.format_exc())
        raise typer.Exit(int(code))

    return run


def report_bug(trace: str) -> Exit:
    return _say(f"{trace}This is a bug in Burnish. Please report it with the traceback above.", Exit.BUG)


def treat_sigterm_as_interrupt() -> None:
    def interrupt(number: int, frame: FrameType | None) -> None:
        # An event loop may have a Ctrl-C handler of its own; a background job ignores Ctrl-C.
        if not callable(signal.getsignal(signal.SIGINT)):
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGTERM, interrupt)


def _say(message: str, code: Exit) -> Exit:
    typer.echo(message, err=True)
    return code
