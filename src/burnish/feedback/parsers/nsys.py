"""Reads the SQLite export of a Nsight Systems report."""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from burnish.core.profile import Timeline
from burnish.judge.timeline import Event, Kind, timeline

_COPY = "'Memcpy ' || CASE copyKind WHEN 1 THEN 'HtoD' WHEN 2 THEN 'DtoH' ELSE 'DtoD' END"
_TABLES: dict[str, tuple[Kind, str, str]] = {
    "RUNTIME": ("api", "(SELECT value FROM StringIds WHERE id = nameId)", "0"),
    "KERNEL": ("kernel", "(SELECT value FROM StringIds WHERE id = demangledName)", "0"),
    "MEMSET": ("kernel", "'Memset'", "0"),
    "MEMCPY": ("copy", _COPY, "bytes"),
}
"""The kind of their rows, and SQL for a row's name and bytes. An empty table is left out of the export."""


def read_timeline(export: Path, call: str) -> Timeline | None:
    """Of the NVTX range `call`, which ends with a wait for the device. None if it holds no work."""
    try:
        with contextlib.closing(
            sqlite3.connect(f"{export.absolute().as_uri()}?mode=ro", uri=True)
        ) as database:
            span = database.execute("SELECT start, end FROM NVTX_EVENTS WHERE text = ?", [call]).fetchone()
            events = list(_events(database))
    except sqlite3.Error:
        return None
    if not span or span[1] is None:
        return None
    whole = Event("call", call, span[0] / 1e3, (span[1] - span[0]) / 1e3)
    waits = [e.start_us for e in events if e.name == "cudaDeviceSynchronize" and e.start_us <= whole.end_us]
    found = timeline([*events, Event("return", "", max(waits, default=whole.end_us))], whole, on_gpu=True)
    return found if found.kernels else None


def _events(database: sqlite3.Connection) -> Iterator[Event]:
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for suffix, (kind, naming, size) in _TABLES.items():
        if (table := f"CUPTI_ACTIVITY_KIND_{suffix}") in present:
            rows = database.execute(f"SELECT {naming}, start, end, correlationId, {size} FROM {table}")
            for name, start, end, correlation, count in rows:
                name = re.sub(r"_v\d+$", "", name) if kind == "api" else name
                yield Event(kind, name, start / 1e3, (end - start) / 1e3, correlation, count)
