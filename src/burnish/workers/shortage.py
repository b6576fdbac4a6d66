"""How much host memory and disk is left, so that running out of either is not blamed on a Program."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import psutil

from burnish.core.errors import Stopped

_GROUPS = Path("/sys/fs/cgroup")
_FULL_BYTES = 2**20
_NEARLY_FULL_BYTES = 2**30
"""A compiler that fills the disk removes its files before anyone looks."""


class Starved(Stopped):
    """The machine ran out of host memory or of disk, which is no Program's fault."""


class HostMemory:
    """The machine's, or that of the container or the Slurm job where it has less."""

    def __init__(self) -> None:
        self.total: int = psutil.virtual_memory().total
        self._usage: Path | None = None
        for limit, usage in _control_groups():
            with contextlib.suppress(OSError, ValueError):
                if (size := int(limit.read_text())) < self.total:
                    self.total, self._usage = size, usage

    def available(self) -> int:
        available: int = psutil.virtual_memory().available
        if self._usage is None:
            return available
        try:
            text, used = self._usage.with_name("memory.stat").read_text(), int(self._usage.read_text())
        except (OSError, ValueError):
            return available
        counts = {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", text)}
        cached = sum(counts.get(f"total_{x}", counts.get(x, 0)) for x in ("active_file", "inactive_file"))
        return min(available, self.total - used + cached)


def _control_groups() -> Iterable[tuple[Path, Path]]:
    """The files with the limit and the usage, in this process's groups and those above them."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            for group in (own := Path(name.lstrip("/")), *own.parents):
                if not controllers:
                    yield _GROUPS / group / "memory.max", _GROUPS / group / "memory.current"
                elif controllers == "memory":
                    folder = _GROUPS / "memory" / group
                    yield folder / "memory.limit_in_bytes", folder / "memory.usage_in_bytes"


def kills_for_memory() -> int:
    """How many processes the kernel has ended for lack of memory since it started."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def full_disk(folder: Path, others: Iterable[str], last_words: str) -> str | None:
    """Where a failed worker found no room. Its word alone does not count: a Program can say anything."""
    complained = re.search("No space left on device|Disk quota exceeded|Bus error", last_words)
    for place in [str(folder.parent), *(others if complained else ())]:
        with contextlib.suppress(OSError):
            disk = os.statvfs(place)
            free = disk.f_bavail * disk.f_frsize
            # A container's /dev/shm is small even when it is empty.
            least = min(_NEARLY_FULL_BYTES, disk.f_blocks * disk.f_frsize // 2) if complained else _FULL_BYTES
            if (disk.f_blocks and free < least) or (disk.f_files and not disk.f_favail):
                return place
            if complained and "quota" in complained[0] and not _takes_a_file(place):
                return place
    return None


def _takes_a_file(place: str) -> bool:
    try:
        with tempfile.TemporaryFile(dir=place) as file:
            file.write(bytes(_FULL_BYTES))
    except OSError:
        return False
    return True
