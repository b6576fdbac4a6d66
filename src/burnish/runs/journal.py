"""Everything that a Run has asked, been told and measured, in one SQLite file."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from burnish.core.errors import UsageError
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.result import FORMAT
from burnish.core.settings import Settings
from burnish.core.verdict import Judged, Verdict
from burnish.runs import disk, strict_json
from burnish.runs.integrity import Scan, damaged, explained

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"BRNS")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sources (id TEXT PRIMARY KEY, source TEXT NOT NULL);
CREATE TABLE verdicts (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    source TEXT NOT NULL REFERENCES sources,
    program TEXT NOT NULL,
    verdict TEXT NOT NULL
);
CREATE INDEX verdicts_by_key ON verdicts (key);
CREATE TABLE queries (id TEXT PRIMARY KEY, role TEXT NOT NULL, prompt TEXT NOT NULL);
CREATE TABLE calls (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    query TEXT NOT NULL REFERENCES queries,
    provider TEXT NOT NULL,
    reserved_usd REAL,
    reply TEXT
);
CREATE INDEX calls_by_query ON calls (query);
"""
_WITHOUT_TEXT = "json_replace(reply, '$.text', '')"
_SCANNED_AT_ONCE_BYTES = 32 * 2**20
"""A larger journal is scanned while the search replays, and before anything new is asked or judged."""


@dataclass(frozen=True)
class Call:
    """One sending of a Query. It is stored before it leaves, so that a kill cannot hide it."""

    seq: int
    query: str
    provider: str
    reserved_usd: float | None
    """The most that it can cost, if the model has a price."""
    reply: Reply | None = None


class Journal:
    """Each write is on the disk when its method returns. Any thread may call any method."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        """Errors name `shown`, if `path` is a copy of it."""
        self._path = shown or path
        self._lock = threading.Lock()
        self._is_older = False
        self._parsed: dict[int, Judged] = {}
        """By row. A row never changes, and its number is never used again."""
        self._programs: dict[tuple[str, str], Program] = {}
        """The rules' Program stands beside every stitched one, and is read once."""
        with explained(path):
            self._db = sqlite3.connect(path, check_same_thread=False)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._db.close)
            self._check(path)
            self._rows("PRAGMA journal_mode = WAL")
            self._rows("PRAGMA synchronous = FULL")
            stored = dict(self._rows("SELECT key, value FROM run"))
            self.problem = self._read(Problem, stored.get("problem", ""), folder=str(path.absolute().parent))
            if not self.problem.files:
                self.problem = replace(self.problem, folder="")
            self.settings = self._read(Settings, stored.get("settings", ""))
            on_failure.pop_all()

    @staticmethod
    def create(path: Path, problem: Problem, settings: Settings) -> None:
        """The file appears whole or not at all."""
        draft = disk.draft_of(path)
        with disk.writing(path), explained(path):
            draft.unlink(missing_ok=True)
            with contextlib.closing(sqlite3.connect(draft)) as db:
                db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + _SCHEMA)
                problem = replace(problem, folder="")
                rows = [("problem", strict_json.dumps(problem)), ("settings", strict_json.dumps(settings))]
                db.executemany("INSERT INTO run VALUES (?, ?)", rows)
                db.commit()
            disk.publish(path)

    def close(self) -> None:
        self._scan.wait()
        with self._lock:
            self._db.close()

    def copy_to(self, path: Path) -> None:
        """As one file, whatever of it still lies in the write-ahead log."""
        path.unlink(missing_ok=True)
        self._rows("VACUUM INTO ?", str(path))

    def set_settings(self, settings: Settings) -> None:
        self._rows("REPLACE INTO run VALUES ('settings', ?)", strict_json.dumps(settings))
        self.settings = settings

    def note(self, key: str) -> Any | None:
        rows = self._rows("SELECT value FROM notes WHERE key = ?", key)
        return strict_json.loads(rows[0][0]) if rows else None

    def note_keys(self, prefix: str) -> list[str]:
        statement = "SELECT key FROM notes WHERE substr(key, 1, ?) = ? ORDER BY key"
        return [key for (key,) in self._rows(statement, len(prefix), prefix)]

    def set_note(self, key: str, value: Any) -> None:
        self._rows("REPLACE INTO notes VALUES (?, ?)", key, strict_json.dumps(value))

    def remark(self, text: str) -> None:
        """The Run's result says it once."""
        if text not in (known := self.note("remarks") or []):
            self.set_note("remarks", [*known, text])

    def judged(self, key: str) -> list[Judged] | None:
        with self._transaction() as db:
            rows = db.execute("SELECT seq FROM verdicts WHERE key = ? ORDER BY seq", (key,)).fetchall()
            return [self._judged(db, seq) for (seq,) in rows] or None

    def all_judged(self, wanted: Callable[[str], bool] = lambda _: True) -> list[Judged]:
        """`wanted` picks by key."""
        with self._transaction() as db:
            rows = db.execute("SELECT seq, key FROM verdicts ORDER BY seq").fetchall()
            return [self._judged(db, seq) for seq, key in rows if wanted(key)]

    def verdict_keys(self) -> list[str]:
        """In the order of judging."""
        return [key for (key,) in self._rows("SELECT key FROM verdicts GROUP BY key ORDER BY min(seq)")]

    def record_judged(self, key: str, judged: Sequence[Judged]) -> None:
        """Replaces whatever the key held."""
        self._scan.require_sound()
        with self._transaction() as db:
            db.execute("DELETE FROM verdicts WHERE key = ?", (key,))
            for one in judged:
                program = to_plain(one.program)
                source = _encodable(program.pop("source"))
                db.execute("INSERT OR IGNORE INTO sources VALUES (?, ?)", (one.program.id, source))
                db.execute(
                    "INSERT INTO verdicts (key, source, program, verdict) VALUES (?, ?, ?, ?)",
                    (key, one.program.id, strict_json.dumps(program), strict_json.dumps(one.verdict)),
                )

    def forget_judged(self, key: str) -> None:
        """So that a resume judges these Programs again."""
        self._rows("DELETE FROM verdicts WHERE key = ?", key)

    def forget_timeouts(self) -> None:
        for key, verdict in self._rows("SELECT key, verdict FROM verdicts"):
            if self._read(Verdict, verdict).status == "timeout":
                self.forget_judged(key)

    def queries(self) -> list[Query]:
        return [Query(*row) for row in self._rows("SELECT id, role, prompt FROM queries ORDER BY rowid")]

    def query_ids(self) -> list[str]:
        """Of each call, in order."""
        return [query for (query,) in self._rows("SELECT query FROM calls ORDER BY seq")]

    def has_query(self, prefix: str) -> bool:
        """Whether an id starts so, even of a Query whose calls were all refused."""
        return bool(self._rows("SELECT 1 FROM queries WHERE id GLOB ? LIMIT 1", f"{prefix}*"))

    def last_called(self, query_ids: Iterable[str | None]) -> str | None:
        statement = "SELECT seq, query FROM calls WHERE query = ?"
        calls = [row for query_id in query_ids for row in self._rows(statement, query_id)]
        return max(calls)[1] if calls else None

    def reply(self, seq: int) -> Reply:
        return self._read(Reply, self._rows("SELECT reply FROM calls WHERE seq = ?", seq)[0][0])

    def calls(self, texts: bool = True) -> list[Call]:
        """Without `texts`, each Reply's is empty."""
        stored = "reply" if texts else _WITHOUT_TEXT
        rows = self._rows(f"SELECT seq, query, provider, reserved_usd, {stored} FROM calls ORDER BY seq")
        return [
            Call(seq, query, provider, reserved, None if reply is None else self._read(Reply, reply))
            for seq, query, provider, reserved, reply in rows
        ]

    def record_call(self, query: Query, provider: str, reserved_usd: float | None) -> Call:
        self._scan.require_sound()
        with self._transaction() as db:
            db.execute(
                "REPLACE INTO queries VALUES (?, ?, ?)", (query.id, query.role, _encodable(query.prompt))
            )
            ((seq,),) = db.execute("SELECT coalesce(max(seq), 0) + 1 FROM calls")
            db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, NULL)", (seq, query.id, provider, reserved_usd))
        return Call(seq, query.id, provider, reserved_usd)

    def reword(self, query: Query) -> None:
        prompt = _encodable(query.prompt)
        self._rows("UPDATE queries SET prompt = ? WHERE id = ? AND prompt != ?", prompt, query.id, prompt)

    def record_reply(self, seq: int, reply: Reply) -> None:
        self._rows("UPDATE calls SET reply = ? WHERE seq = ?", strict_json.dumps(reply), seq)

    def forget_call(self, call: Call) -> None:
        """For a call that is known to have cost nothing."""
        self._rows("DELETE FROM calls WHERE seq = ?", call.seq)

    def _check(self, path: Path) -> None:
        if self._rows("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise damaged(self._path, "it is not a Burnish journal")
        ((version,),) = self._rows("PRAGMA user_version")
        require_known_format(self._path, version)
        self._is_older = version < FORMAT
        self._scan = Scan(path, self._path)
        if path.stat().st_size < _SCANNED_AT_ONCE_BYTES:
            self._scan.require_sound()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explained(self._path), self._db:
            changes = self._db.total_changes
            yield self._db
            # Reading leaves an older journal as it is. A write may bring keys that its format lacks.
            if self._is_older and self._db.total_changes > changes:
                self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        with self._transaction() as db:
            return db.execute(statement, values).fetchall()

    def _read(self, kind: type[T], text: str, **more: Any) -> T:
        try:
            return from_plain(kind, {**strict_json.loads(text), **more})
        except (ValueError, TypeError) as error:
            raise damaged(self._path, f"a stored {kind.__name__} cannot be read: {error}") from error

    def _judged(self, db: sqlite3.Connection, seq: int) -> Judged:
        if seq not in self._parsed:
            statement = "SELECT source, program, verdict FROM verdicts WHERE seq = ?"
            source_id, about, verdict = db.execute(statement, (seq,)).fetchone()
            if (source_id, about) not in self._programs:
                (source,) = db.execute("SELECT source FROM sources WHERE id = ?", (source_id,)).fetchone()
                program = self._programs[source_id, about] = self._read(Program, about, source=source)
                vars(program)["id"] = source_id  # Spares a resume hashing every source again.
            self._parsed[seq] = Judged(self._programs[source_id, about], self._read(Verdict, verdict))
        return self._parsed[seq]


def require_known_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, and this Burnish reads up to format {FORMAT}. Upgrade Burnish."
        )


def _encodable(text: str) -> str:
    """SQLite refuses lone surrogates. `Program.id` replaces them in the same way."""
    return text.encode(errors="replace").decode()
