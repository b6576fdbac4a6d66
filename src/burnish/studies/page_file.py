"""A bench folder's `report.html`, and its links to the pages below it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from burnish.core.errors import UsageError
from burnish.report.html import blocks
from burnish.report.progress import Board
from burnish.runs import disk
from burnish.runs.run import REPORT

_MARK = "<!-- Written by burnish bench, which replaces it. -->"


class ForeignPage(UsageError):
    """The folder has a `report.html` of somebody else's."""


def write_page(out: Path, page: str) -> None:
    path = out / REPORT
    if os.path.lexists(path) and not _is_ours(path):
        raise ForeignPage(
            f"{path} holds what Burnish did not write, and is left as it is. "
            "Move it away, and `burnish report` writes the page."
        )
    disk.write_atomically({path: f"{page}\n{_MARK}\n"})


@contextlib.contextmanager
def sparing_foreign_pages(board: Board) -> Iterator[None]:
    """The results are stored by then, so a bench says what is in the way and ends as it would have."""
    try:
        yield
    except ForeignPage as refusal:
        board.log(str(refusal))


def link_below(out: Path, folder: Path, text: str) -> str:
    """To the page in `folder`, or the bare text if it has none."""
    if not os.path.isfile(folder / REPORT):
        return text
    return blocks.link(text, quote(os.fsencode((folder / REPORT).relative_to(out))))


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and _MARK.encode() in path.read_bytes()
    except OSError:
        return False
