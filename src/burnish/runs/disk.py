"""Writes that a kill or a full disk cannot leave half done."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from burnish.core.errors import SetupError

_LEAST_FREE_BYTES = 16 * 2**20


class DiskFull(SetupError):
    """Takes the path. Nothing that was stored is lost, so the work can go on once there is room."""

    def __str__(self) -> str:
        return f"Cannot write {self.args[0]}: the disk is full. Make room there, then resume or try again."


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(path) from error
        raise cannot_write(path, error.strerror or str(error)) from error


def require_room(folder: Path) -> None:
    """For when something has failed whose true cause may be the disk."""
    with contextlib.suppress(OSError):
        if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
            raise DiskFull(folder)


def cannot_write(path: Path, cause: str) -> SetupError:
    return SetupError(f"Cannot write {path}: {cause}. Check the free space and the permissions there.")


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def publish(path: Path) -> None:
    """Moves the draft of `path` into its place, durably."""
    _sync(draft_of(path))
    os.replace(draft_of(path), path)
    # Some network and FUSE file systems cannot sync a folder; the rename is atomic all the same.
    with contextlib.suppress(OSError):
        _sync(path.parent)


def write_atomically(texts: dict[Path, str]) -> None:
    """Drafts every file before it replaces the first, so that a full disk changes none of them."""
    try:
        for path, text in texts.items():
            with writing(path):
                draft_of(path).write_bytes(text.encode(errors="replace"))
        for path in texts:
            with writing(path):
                publish(path)
    finally:
        for path in texts:
            with contextlib.suppress(OSError):
                draft_of(path).unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
