"""Finds damage in a journal's file, and names it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.runs import disk

_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_DISK_TROUBLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class Scan:
    """SQLite's check of the whole file, in a thread of its own. Errors name `shown`."""

    def __init__(self, path: Path, shown: Path) -> None:
        threads = ThreadPoolExecutor(1, "burnish-scan")
        self._done = threads.submit(_scan, path, shown)
        threads.shutdown(wait=False)

    def require_sound(self) -> None:
        self._done.result()

    def wait(self) -> None:
        wait([self._done])


def _scan(path: Path, shown: Path) -> None:
    with explained(shown), contextlib.closing(sqlite3.connect(path)) as db:
        if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise damaged(shown, "it fails SQLite's integrity check")


def damaged(path: Path, cause: str) -> UsageError:
    return UsageError(f"{path} is damaged ({cause}). Restore it from a copy, or start a new Run.")


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns the faults of the file and the disk into messages. Any other error is a bug of ours."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGE:
            raise damaged(path, str(error)) from error
        if code == sqlite3.SQLITE_FULL:
            raise disk.DiskFull(path) from error
        if code in _DISK_TROUBLE:
            disk.require_room(path.parent)
            raise disk.cannot_write(path, str(error)) from error
        raise
