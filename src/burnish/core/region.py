"""A Region: a piece of the graph that one kernel, or one library call, can compute."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Region:
    family: str
    """The name of the kernel whose arguments and twin define it."""
    arguments: str
    """JSON. A tensor stands as its shape, strides, alignment and dtype, and whether it is a weight."""
    candidates: tuple[str, ...]
    """Each is JSON: a `function` and its further arguments. The first stands in where none can be timed."""
    version: str = ""
    """Of the code behind the candidates."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Trial:
    """What the judge found for one candidate."""

    time_ms: float | None = None
    """On the device, launch overhead aside."""
    reason: str = ""
    """Why it has no time."""
