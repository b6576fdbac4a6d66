"""Where one call's time goes, and how far that is from what the device can do."""

from dataclasses import dataclass
from typing import Literal

from burnish.core.problem import Environment
from burnish.core.settings import Precision
from burnish.core.verdict import Status

Direction = Literal["host to device", "device to host", "on device"]
Bound = Literal["operations", "bytes", "launch"]


@dataclass(frozen=True)
class KernelTime:
    """All runs of one kernel in a call. On a CPU, an op stands for a kernel."""

    name: str
    count: int
    time_ms: float
    share: float
    """Of the sum over all kernels, which is more than the busy time where they overlap."""


@dataclass(frozen=True)
class ModuleTime:
    """What a module does itself, without its children."""

    name: str
    """Its dotted path; empty for the model's own `forward`."""
    kernels: int
    time_ms: float
    share: float
    operations: int = 0
    """Of the reference's module of that name."""


@dataclass(frozen=True)
class Copies:
    direction: Direction
    count: int
    bytes: int
    time_ms: float


@dataclass(frozen=True)
class Gaps:
    """When no kernel runs, between the start of the first and the end of the last."""

    count: int = 0
    time_ms: float = 0.0
    longest_ms: float = 0.0
    longest_before: str | None = None
    """The kernel that ends the longest gap."""


@dataclass(frozen=True)
class Timeline:
    """One call as the profiler saw it."""

    traced_ms: float
    """The whole call. The profiler slows the host, so this is above the judge's time."""
    busy_ms: float
    """While at least one kernel runs."""
    lead_ms: float
    """On the host, before the first launch."""
    gaps: Gaps
    launches: int
    """Calls by which the host started work. A CUDA graph is one."""
    kernels: tuple[KernelTime, ...]
    copies: tuple[Copies, ...]
    synchronizations: int
    synchronizing_ms: float

    @property
    def idle_ms(self) -> float:
        """While no kernel runs. On a CPU that includes compiled code which is no op."""
        return max(self.traced_ms - self.busy_ms, 0.0)


@dataclass(frozen=True)
class Work:
    """What one call of the reference has to do."""

    operations: int | None
    """Of products, convolutions, attention and RNNs; a multiply-add is two. None if uncountable."""
    input_bytes: int
    output_bytes: int
    weight_bytes: int

    @property
    def least_bytes(self) -> int:
        return self.input_bytes + self.output_bytes + self.weight_bytes


@dataclass(frozen=True)
class Peaks:
    """What the device was measured to reach."""

    operations_per_s: float
    number_format: str
    """Of the product that gave `operations_per_s`."""
    bytes_per_s: float
    launch_ms: float


@dataclass(frozen=True)
class Roofline:
    work: Work
    peaks: Peaks
    terms_ms: dict[str, float]
    """The least time that each `Bound` allows."""
    bound: Bound
    floor_ms: float
    distance: float
    """The call's time over the floor."""

    @staticmethod
    def of(work: Work, peaks: Peaks, time_ms: float) -> "Roofline":
        terms: dict[Bound, float] = {
            "operations": 1e3 * (work.operations or 0) / peaks.operations_per_s,
            "bytes": 1e3 * work.least_bytes / peaks.bytes_per_s,
            "launch": peaks.launch_ms,
        }
        bound = max(terms, key=terms.__getitem__)
        terms_ms: dict[str, float] = dict(terms.items())
        return Roofline(work, peaks, terms_ms, bound, terms[bound], time_ms / terms[bound])


@dataclass(frozen=True)
class Survey:
    """What a finished Run measures for its report. The times of whole calls are the final judgement's."""

    before: Timeline | None = None
    after: Timeline | None = None
    """None too where the reference is the winner."""
    work: Work | None = None
    peaks: Peaks | None = None
    missing: tuple[str, ...] = ()
    """Why a part is absent."""

    @staticmethod
    def key(winner: str) -> str:
        """Of its note in the journal, by the Program's id."""
        return f"survey/{winner}"


@dataclass(frozen=True)
class Profile:
    """A Program that is wrong or does not run has only its status, reason and log."""

    problem: str
    program: str | None
    """None is the reference."""
    status: Status
    reason: str
    precision: Precision
    environment: Environment
    log: str = ""
    time_ms: float | None = None
    """As the judge times it, with no profiler."""
    timeline: Timeline | None = None
    modules: tuple[ModuleTime, ...] = ()
    roofline: Roofline | None = None
    notes: tuple[str, ...] = ()
