"""Room on the disk for the replies to calls in flight, so that a full disk cannot lose one that is paid for.

The room is written in place. Handing it back for the journal to use would give it to whatever fills the disk.
"""

import contextlib
import dataclasses
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from burnish.core.limits import REPLY_BYTES
from burnish.core.plain import from_plain
from burnish.core.query import Reply
from burnish.runs import disk, strict_json
from burnish.runs.journal import Journal

_PREFIX = ".reserve-"
_SLOT_BYTES = REPLY_BYTES + 2**16
_HEAD = struct.Struct("!QII")
"""The call's number, then the size and the checksum of what follows. All zeros in a slot that is unused."""


class Reserve:
    """One file, a slot, for each call in flight."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._free: list[Path] = []
        self._held: set[Path] = set()
        self._made = 0

    def recover(self, journal: Journal) -> None:
        """Moves the replies of an earlier sitting into the journal. Unused slots go first, to make room."""
        kept = {}
        for slot in self._folder.glob(f"{_PREFIX}*"):
            with disk.writing(slot):
                if found := _read(slot):
                    kept[slot] = found
                else:
                    slot.unlink()
        for slot, (seq, reply) in kept.items():
            journal.record_reply(seq, reply)
            with disk.writing(slot):
                slot.unlink()

    @contextlib.contextmanager
    def slot(self) -> Iterator[Path]:
        slot = self._free.pop() if self._free else self._allocate()
        self._held.add(slot)
        try:
            yield slot
        finally:
            if slot in self._held:
                self._held.remove(slot)
                self._free.append(slot)

    def keep(self, slot: Path, seq: int, reply: Reply) -> None:
        """The slot then stays until the Run is next opened."""
        self._held.remove(slot)
        # The text is left out of the JSON, whose escapes could make it six times as long.
        about = strict_json.dumps(dataclasses.replace(reply, text=""))
        body = f"{about}\n{reply.text}".encode(errors="surrogatepass")
        with disk.writing(slot), slot.open("r+b") as file:
            file.write(_HEAD.pack(seq, len(body), zlib.crc32(body)) + body)
            file.flush()
            os.fsync(file.fileno())

    def release(self) -> None:
        while self._free:
            with contextlib.suppress(OSError):
                self._free.pop().unlink()

    def _allocate(self) -> Path:
        self._made += 1
        slot = self._folder / f"{_PREFIX}{self._made}"
        with disk.writing(slot):
            try:
                with slot.open("wb") as file:
                    if hasattr(os, "posix_fallocate"):
                        os.posix_fallocate(file.fileno(), 0, _SLOT_BYTES)
                    else:
                        file.write(bytes(_SLOT_BYTES))
            except OSError:
                slot.unlink(missing_ok=True)
                raise
        return slot


def _read(slot: Path) -> tuple[int, Reply] | None:
    with slot.open("rb") as file:
        seq, size, checksum = _HEAD.unpack(file.read(_HEAD.size).ljust(_HEAD.size, b"\0"))
        body = file.read(size)
    if not size or zlib.crc32(body) != checksum:
        return None
    about, _, text = body.decode(errors="surrogatepass").partition("\n")
    return seq, from_plain(Reply, {**strict_json.loads(about), "text": text})
