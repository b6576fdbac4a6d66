"""How a Run is going, and how it ended."""

from dataclasses import dataclass
from typing import Literal

from burnish.core.audit import Audit
from burnish.core.metrics import StepMetrics
from burnish.core.problem import Environment
from burnish.core.program import Origin
from burnish.core.settings import Precision
from burnish.core.verdict import Ratio, Verdict

FORMAT = 6
"""The version of `result.json`, of the journal, and of a bench's `results.json` and `comparison.json`."""

RunStatus = Literal["improved", "unchanged", "waiting", "stopped", "unverifiable"]


@dataclass(frozen=True)
class Progress:
    stage: str
    best_speedup: float | None = None
    """Over eager."""
    queries: int = 0
    cost_usd: float | None = None


@dataclass(frozen=True)
class Contribution:
    """What one group of the rules' steps gave."""

    group: str
    steps: tuple[str, ...]
    """In words, as in `Result.applied`."""
    gain: Ratio | None
    """Over the Program with only the groups before this one; for the first, over eager.

    None where the Program could not be measured. The gain is then inside the next measured one.
    """


@dataclass(frozen=True)
class Part:
    """A module of a model that cannot be captured as a whole."""

    module: str
    """Its dotted name. Empty for the model itself."""
    uncaptured: str = ""
    """Why, if it cannot be captured either."""


@dataclass(frozen=True)
class BucketResult:
    label: str
    inputs: tuple[str, ...]
    status: RunStatus
    reason: str = ""
    speedup: dict[str, Ratio] | None = None
    applied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    """The content of `result.json`. It describes the `model.py` beside it."""

    problem: str
    status: RunStatus
    reason: str
    speedup: dict[str, Ratio] | None = None
    queries: int = 0
    cost_usd: float | None = None
    program: str = ""
    origin: Origin = "reference"
    applied: tuple[str, ...] = ()
    """What was done to the model, in words."""
    needs_compiler: bool = False
    precision: Precision = "native"
    seed: int = 0
    """The model was constructed under it, which gave the weights that were checked."""
    verdict: Verdict | None = None
    environment: Environment | None = None
    elapsed_s: float = 0.0
    format: int = FORMAT
    contributions: tuple[Contribution, ...] = ()
    """In measuring order, so the gains multiply to about the speedup over eager."""
    made_from: str = ""
    parts: tuple[Part, ...] = ()
    buckets: tuple[BucketResult, ...] = ()
    """Empty unless there are several. `speedup`, `applied` and `contributions` are then the first one's."""
    over_rules: Ratio | None = None
    """What an agent's or a person's Program gained over the best of the rules, in the same race."""
    step_metrics: StepMetrics | None = None
    audit: Audit | None = None
    """Of the Problem, at its first bucket."""
