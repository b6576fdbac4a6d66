"""Writes that a kill or a full disk cannot leave half done."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from burnish.core.errors import SetupError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error.strerror or str(error)) from error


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
