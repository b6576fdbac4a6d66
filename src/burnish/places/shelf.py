"""A cluster worker's copies of tensor files, by their SHA-256."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from burnish.core.errors import ProblemError, SetupError

_SPARE_BYTES = 20 * 2**30
"""Of files that no visit uses."""
_FRESH_S = 600
"""A file that has just come may be waiting for its Request."""


class Shelf:
    """A visit's folders hold hard links, so a file with one link is unused."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files, self._drafts, self._visits = (root / name for name in ("files", "drafts", "visits"))
        for folder in (self._files, self._drafts, self._visits):
            folder.mkdir(parents=True, exist_ok=True)

    def lacks(self, digests: Iterable[str]) -> list[str]:
        return [digest for digest in digests if not (self._files / digest).exists()]

    def append(self, draft: str, data: bytes) -> None:
        with self._writing(), (self._drafts / draft).open("ab") as file:
            file.write(data)

    def accept(self, draft: str, digest: str) -> None:
        with (path := self._drafts / draft).open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != digest:
            path.unlink()
            raise ProblemError("A tensor file of the Problem has changed since it was read. Restore it.")
        path.replace(self._files / digest)

    def read(self, digest: str, offset: int, size: int) -> bytes:
        with (self._files / digest).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def lay_out(self, visit: str, name: str, files: Mapping[str, str]) -> Path:
        """A folder that holds `files` under their names, until the visit is cleared away."""
        with self._writing():
            (folder := self._visits / visit / name).mkdir(parents=True, exist_ok=True)
            for file, digest in files.items():
                with contextlib.suppress(FileExistsError):
                    os.link(self._files / digest, folder / file)
        return folder

    def take_in(self, folder: Path, files: Mapping[str, str]) -> None:
        for file, digest in files.items():
            with self._writing(), contextlib.suppress(FileExistsError):
                os.link(folder / file, self._files / digest)

    def clear_away(self, but: Collection[str]) -> None:
        """The folders of all other visits, and then the unused files that were used longest ago."""
        if not (over := [folder for folder in self._visits.iterdir() if folder.name not in but]):
            return
        for folder in over:
            shutil.rmtree(folder, ignore_errors=True)
        stale, kept = time.time() - _FRESH_S, 0
        for path, status in _newest_first(self._drafts):
            if status.st_ctime < stale:
                path.unlink(missing_ok=True)
        for path, status in _newest_first(self._files):
            kept += status.st_size * (status.st_nlink == 1)
            if status.st_nlink == 1 and kept > _SPARE_BYTES and status.st_ctime < stale:
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SetupError(
                f"A worker cannot write in {self._root}: {error.strerror}. Give it another --local-directory."
            ) from None


def _newest_first(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """Making or removing a link counts as a change."""
    found = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda item: -item[1].st_ctime)
