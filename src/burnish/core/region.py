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


@dataclass(frozen=True)
class Hotspot:
    """A Region of several launches, which can go to the agents as a Problem of its own."""

    fingerprint: str
    source: str
    harness: str
    modules: tuple[str, ...]
    """Where each copy of it lies in the model."""
    launches: tuple[tuple[int, ...], ...]
    """For each copy, the numbers of its launches among the model's."""
    precision: str = ""
    """`fp16` or `bf16`, if any of its tensors is."""
    launches_ms: tuple[float, ...] = ()
    """The time of each launch, on average over the copies."""
    share: float = 0.0
    """Of all the model's launches' time, for all copies together."""
