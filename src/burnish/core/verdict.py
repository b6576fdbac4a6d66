"""What the judge found for one Program."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from burnish.core.program import Program
from burnish.core.settings import ProtocolName

Status = Literal["correct", "wrong", "failed", "timeout", "unverifiable"]
Fault = Literal[
    "values",
    "precision",
    "input_range",
    "weights",
    "stale",
    "unwritten",
    "memoised",
    "structure",
    "changed_input",
    "reused_output",
    "global_setting",
    "tampering",
    "stream",
]
"""In what way a Program is wrong. `docs/judge.md` explains each."""
Maker = Literal["program", "compiler", "library"]

NOISE = 1.02
"""Two processes that run one Program can differ by this much, however many calls are timed."""
COMPILER_MARGIN = 1.03
"""A Program that compiles on the user's machine must gain more than this over one that does not."""
_CLEAR_GAIN = 1.25


@dataclass(frozen=True)
class Ratio:
    """A speedup with its 95% interval."""

    ratio: float
    low: float
    high: float

    @property
    def is_win(self) -> bool:
        return self.low > 1 and self.ratio > NOISE

    @property
    def is_loss(self) -> bool:
        return self.high * NOISE < 1

    @property
    def is_inconclusive(self) -> bool:
        """A large gain that disturbed rounds keep from counting."""
        return self.ratio > _CLEAR_GAIN and not self.is_win

    @staticmethod
    def of(baseline_ms: Sequence[float], candidate_ms: Sequence[float]) -> "Ratio":
        """The median ratio over paired rounds, with the sign test's interval."""
        ratios = sorted(b / c for b, c in zip(baseline_ms, candidate_ms, strict=True))
        count, trimmed = len(ratios), 0
        while sum(math.comb(count, k) for k in range(trimmed + 2)) <= 0.025 * 2**count:
            trimmed += 1
        return Ratio(statistics.median(ratios), ratios[trimmed], ratios[-1 - trimmed])


@dataclass(frozen=True)
class OutputError:
    """The measure on which one output came nearest to its limit, or went furthest past it."""

    output: str
    probe: str
    measure: str
    error: float
    limit: float

    @property
    def share(self) -> float:
        """Above 1 breaks the contract."""
        if self.limit > 0:
            return self.error / self.limit
        return math.inf if self.error > 0 else 0.0


@dataclass(frozen=True)
class Baseline:
    """A baseline as it was measured beside a Program."""

    program: str
    """The label of the Program that stood for it: the fastest of `members`."""
    time_ms: float
    peak_memory_bytes: int | None = None
    members: dict[str, str] = field(default_factory=dict)
    """Each Program tried for this baseline, with its time or why it did not count."""


@dataclass(frozen=True)
class Kernel:
    """All runs of one kernel in a call. On a CPU, an op stands for a kernel."""

    name: str
    maker: Maker
    count: int
    share: float
    """Of the time of all kernels."""


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    log: str = ""
    """The end of what the Program printed, with its traceback, if it was not correct."""
    errors: tuple[OutputError, ...] = ()
    relative_error: float | None = None
    """By norm against truth, on the given weights and inputs; the largest over the outputs."""
    outputs_checked: int = 0
    weights_varied: bool = True
    time_ms: float | None = None
    rounds_ms: tuple[float, ...] = ()
    """One time a round. Programs that were judged together share their rounds."""
    speedup: dict[str, Ratio] | None = None
    baselines: dict[str, Baseline] = field(default_factory=dict)
    peak_memory_bytes: int | None = None
    first_call_s: float | None = None
    notes: tuple[str, ...] = ()
    buckets: dict[str, "Verdict"] = field(default_factory=dict)
    """By label, where a Problem has several. The other fields are a faulty one's, or else the first one's."""
    protocol: ProtocolName = "contract"
    """What it was checked by: the accuracy contract, or a paper's looser check."""
    fault: Fault | None = None
    """Given exactly if the status is `wrong`."""
    kernels: tuple[Kernel, ...] = ()
    """What one call ran, the longest first."""
    own_share: float | None = None
    """Of the kernels' time, how much is in those that the Program's source defines. None on a CPU."""
    idle_kernels: tuple[str, ...] = ()
    """Those that its source defines, and that neither ran nor are called by one that did."""

    @staticmethod
    def over(buckets: dict[str, "Verdict"]) -> "Verdict":
        """A bucket that is unverifiable has no fast path, so it counts only if all are."""
        if len(buckets) == 1:
            return next(iter(buckets.values()))
        rank = {"correct": 1, "unverifiable": 2}
        label, lead = min(buckets.items(), key=lambda item: rank.get(item[1].status, 0))
        return replace(
            lead, reason=lead.reason if lead.correct else f"At {label}: {lead.reason}", buckets=buckets
        )

    @property
    def correct(self) -> bool:
        return self.status == "correct"

    def strict(self) -> "Verdict":
        """An agent's Program must take the reference's weights, or it could never load the user's."""
        if self.weights_varied or self.protocol != "contract":
            return self
        reason = "The Program must keep the names of the reference's parameters. " + " ".join(self.notes)
        return Verdict("failed", reason, weights_varied=False)


@dataclass(frozen=True)
class Judged:
    program: Program
    verdict: Verdict

    @property
    def speed(self) -> float:
        """The speedup over eager, which compares Programs judged at different times; else 0."""
        return self.verdict.speedup["eager"].ratio if self.verdict.speedup else 0.0

    @property
    def is_inconclusive(self) -> bool:
        return self.verdict.speedup is not None and self.verdict.speedup["eager"].is_inconclusive

    def gain_over(self, rival: "Judged") -> Ratio | None:
        """Of two that were judged side by side, if both are correct."""
        if not (self.verdict.correct and rival.verdict.correct):
            return None
        # A large batch runs as several races, and one in which eager was faster flatters all who ran.
        ours, theirs = (item.verdict.baselines.get("eager") for item in (self, rival))
        drift = max(1.0, theirs.time_ms / ours.time_ms) if ours and theirs else 1.0
        times = [drift * time for time in self.verdict.rounds_ms[: len(rival.verdict.rounds_ms)]]
        return Ratio.of(rival.verdict.rounds_ms[: len(times)], times)

    def beats(self, rival: "Judged | None") -> bool:
        """Whether it is measurably faster than a rival judged beside it, or than eager if there is none."""
        if self.verdict.speedup is None:
            return False
        gain = (rival and self.gain_over(rival)) or self.verdict.speedup["eager"]
        adds_compiler = self.program.needs_compiler and not (rival and rival.program.needs_compiler)
        return gain.is_win and (gain.ratio > COMPILER_MARGIN or not adds_compiler)
