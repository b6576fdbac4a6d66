"""Finds the passages of a folder of documents that fit some words, by BM25 in SQLite's FTS5."""

import codecs
import contextlib
import html
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from burnish.core.errors import SetupError, UsageError
from burnish.core.feedback import Passage

GUIDE = Path(__file__).with_name("guide")
SUFFIXES = (".md", ".txt", ".rst", ".html", ".htm", ".cu", ".cuh", ".h", ".hpp", ".py")
LARGEST_FILE = 16 * 2**20
# In characters, at about four a token.
CHUNK = 4000
OVERLAP = 400
_MOST_TERMS = 100
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # It starts like UTF-16's mark, so it comes first.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|nav)\b.*?(?:</\1\s*>|\Z)", re.DOTALL | re.IGNORECASE)
_BREAK = re.compile(r"</?(?:p|div|br|li|tr|pre|dt|dd|title|h\d)\b[^<>]*>", re.IGNORECASE)


class Documents:
    """`None` is Burnish's own guide. The folder is read at the first search, which any thread may make."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = GUIDE if folder is None else folder
        self._lock = threading.Lock()
        self._index: sqlite3.Connection | None = None

    def __del__(self) -> None:
        if self._index is not None:
            self._index.close()

    def search(self, words: str, count: int = 3) -> list[Passage]:
        """The best first. `words` is any text: none of it is read as query syntax."""
        terms = list(dict.fromkeys(re.findall(r"[^\W\d_][^\W_]+", words.lower())))[:_MOST_TERMS]
        if not terms or count < 1:
            return []
        with self._lock:
            if self._index is None:
                self._index = _indexed(self._folder)
            rows = self._index.execute(
                "SELECT document, text FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?",
                (" OR ".join(f'"{term}"' for term in terms), count),
            )
            return [Passage(*row) for row in rows]


def require_documents(folder: Path) -> None:
    if not os.path.exists(folder):
        raise UsageError(f"The folder of documents {folder} does not exist. Check --docs.")
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Give --docs the folder that holds the documents.")
    if next(_documents(folder), None) is None:
        raise UsageError(
            f"{folder} holds no readable document. Burnish reads text files of up to "
            f"{LARGEST_FILE // 2**20} MiB that end in {', '.join(SUFFIXES)}. Convert a PDF to text first."
        )


def chunks(text: str) -> Iterator[str]:
    """Each ends at a paragraph, line or word if it can, and the next repeats its end."""
    start = 0
    while len(text) - start > CHUNK:
        limit = start + CHUNK
        ends = (text.rfind(gap, limit - CHUNK // 4, limit) for gap in ("\n\n", "\n", " "))
        end = next((at for at in ends if at > 0), limit)
        yield text[start:end].strip()
        gap = re.search(r"\s", text[end - OVERLAP : end - OVERLAP // 2])
        start = end - OVERLAP + (gap.end() if gap else 0)
    yield text[start:].strip()


def _indexed(folder: Path) -> sqlite3.Connection:
    index = sqlite3.connect(":memory:", check_same_thread=False)
    try:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(document, text, tokenize='porter unicode61')")
    except sqlite3.OperationalError as error:
        index.close()
        raise SetupError(
            "Retrieval needs FTS5, which this Python's SQLite lacks. Add --set feedback.retrieval=false."
        ) from error
    rows = ((name, chunk) for name, text in _documents(folder) for chunk in chunks(text) if chunk)
    index.executemany("INSERT INTO passages VALUES (?, ?)", rows)
    return index


def _documents(folder: Path) -> Iterator[tuple[str, str]]:
    """Names and texts, in one order on every machine. Hidden files and links to folders are passed over."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() in SUFFIXES and (text := _text_of(path)):
                yield path.relative_to(folder).as_posix().encode(errors="replace").decode(), text


def _text_of(path: Path) -> str:
    """Empty for what is unreadable, too large, binary or no plain file."""
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            return ""
        text = _decoded(path.read_bytes())
    except OSError:
        return ""
    if "\0" in text or len(re.findall(r"[\x01-\x08\x0e-\x1a]", text[:4096])) > len(text[:4096]) // 50:
        return ""
    text = re.sub(r"\r\n?", "\n", text)
    return (_without_markup(text) if path.suffix.lower() in (".html", ".htm") else text).strip()


def _decoded(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    return data.decode("cp1252", errors="replace")


def _without_markup(page: str) -> str:
    text = _BREAK.sub("\n", _UNSEEN.sub("", page))
    text = re.sub(r"</t[dh]>", " ", text, flags=re.IGNORECASE)
    text = html.unescape(re.sub(r"<[/!?a-zA-Z][^<>]*>", "", text))
    return re.sub(r"\n\s*\n", "\n\n", text)
