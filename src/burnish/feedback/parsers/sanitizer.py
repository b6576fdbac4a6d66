"""Reads what compute-sanitizer's four tools print."""

import re
from dataclasses import dataclass

_PREFIX = "========="
_FRAME = re.compile(
    r"(?:\bat |Device Frame: ?)(?P<function>[^\n]+?)\+0x[0-9a-f]+(?: in (?P<file>[^\n:]+):(?P<line>\d+))?"
)
_ROLE = re.compile(r"\b(Read|Write) (?:access|Thread \(.*?\)) at ")
_THREAD = re.compile(r"by thread \(.*?\) in block \(.*?\)")
_NEAREST = re.compile(
    r"is ([\d,]+ bytes (?:after|before)) the nearest allocation at \w+ of size ([\d,]+ bytes)"
)
_ADDRESS = re.compile(r"(?:Address|Access (?:to|at)) 0x\w+ (is .*)")
_TROUBLE = re.compile(rf"^{_PREFIX} (?:Error: )?(Internal Sanitizer Error.*|.*not supported.*)", re.MULTILINE)


@dataclass(frozen=True)
class Frame:
    function: str
    """Without its namespace, template arguments and parameters."""
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Access:
    role: str
    """In a race, "read" or "write"."""
    frames: tuple[Frame, ...]
    """The innermost first."""


@dataclass(frozen=True)
class Fault:
    title: str
    accesses: tuple[Access, ...]
    detail: str = ""


def faults(output: str) -> list[Fault]:
    """Those in device code, each place once, in the order in which they were printed."""
    records: list[list[str]] = []
    for line in output.split("\n")[:-1]:  # A deadline may have cut the last one.
        if line.startswith(f"{_PREFIX}  ") and records:
            records[-1].append(line.removeprefix(_PREFIX).strip())
        elif line.startswith(_PREFIX):
            records.append([line.removeprefix(_PREFIX).strip()])
    distinct: dict[frozenset[Access], Fault] = {}
    for fault in map(_fault, records):
        if fault.accesses:
            distinct.setdefault(frozenset(fault.accesses), fault)
    return list(distinct.values())


def trouble(output: str) -> str:
    """What the sanitizer says of itself, where it could not do its work."""
    found = _TROUBLE.search(output)
    return found[1].strip().rstrip(".") if found else ""


def _fault(record: list[str]) -> Fault:
    accesses: list[Access] = []
    for line in record:
        if not (found := _FRAME.search(line)):
            continue
        name = re.search(
            r"(\w+)\s*(?:[<(]|$)", re.sub(r"<unnamed>|\(anonymous namespace\)", "", found["function"])
        )
        frame = Frame(name[1] if name else found["function"], found["file"] or "", int(found["line"] or 0))
        if line.startswith("Device Frame") and accesses:
            accesses[-1] = Access(accesses[-1].role, (*accesses[-1].frames, frame))
        else:
            accesses.append(Access(role[1].lower() if (role := _ROLE.search(line)) else "", (frame,)))
    title = re.sub(r"^error: | at __shared__.*| reported between.*", "", record[0], flags=re.IGNORECASE)
    return Fault(title.rstrip("."), tuple(dict.fromkeys(accesses)), _detail("\n".join(record)))


def _detail(record: str) -> str:
    """With no address, so that a report reads the same on every run."""
    thread, address, nearest = (pattern.search(record) for pattern in (_THREAD, _ADDRESS, _NEAREST))
    parts = (
        thread and f"for example {thread[0]}",
        address and f"the address {address[1]}",
        nearest and f"{nearest[1]} an allocation of {nearest[2]}",
    )
    return ", ".join(filter(None, parts))
