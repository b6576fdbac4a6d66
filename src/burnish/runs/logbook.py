"""A journal for work that spans many Problems, such as episodes or a training."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from burnish.core.errors import RESUME, Halt, UsageError
from burnish.core.problem import Problem
from burnish.core.settings import Settings
from burnish.runs import disk
from burnish.runs.journal import Journal
from burnish.runs.run import Run


class Logbook(Run):
    """Keeps Queries, replies, Verdicts and notes as a Run does, so the same caps and guarantees hold.

    Its journal has another name, so that no command mistakes its folder for a Run.
    """

    journal_name = "logbook.db"

    @classmethod
    def at(cls, folder: Path, purpose: str, settings: Settings) -> Self:
        """Opens the folder's Logbook, or makes one with `settings`. `purpose` names the command."""
        path = folder / cls.journal_name

        def require_free() -> None:
            if not os.path.isfile(path):
                cls.require_empty(folder)

        def write_journal() -> None:
            require_free()
            if not path.exists():
                Journal.create(path, Problem(purpose, ""), settings)

        require_free()
        with disk.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        logbook = cls._hold(folder, first=write_journal)
        if (found := logbook.journal.problem.name) != purpose:
            logbook.close()
            raise UsageError(f"{folder} is occupied by the work of `{found}`. Choose another folder with -o.")
        return logbook


@contextlib.contextmanager
def resumed_by_repeating() -> Iterator[None]:
    """Has a Halt say that the same command goes on."""
    try:
        yield
    except Halt as halt:
        raise type(halt)(str(halt).replace(RESUME, "the same command")) from None
