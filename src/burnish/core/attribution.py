"""What a study of feedback found: the content of `attribution.json`."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from burnish.core.feedback import Channel
from burnish.core.problem import Environment
from burnish.core.settings import FeedbackPolicy

ATTRIBUTION = "attribution.json"
ATTRIBUTION_FORMAT = 1

Outcome = Literal["fails", "builds", "passes", "fast", "faster"]
"""Each reaches those before it. `fast` is against the reference, and `faster` against the parent too."""
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Shown = Literal["raw", "summary"]


@dataclass(frozen=True)
class Estimate:
    """A mean over Programs, with its 95% interval unless they are too few."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """0 unless the interval lies on one side of 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


@dataclass(frozen=True)
class Family:
    """A frozen Program, and what came of its children."""

    run: str
    program: str
    label: str
    generation: int
    status: str
    channels: tuple[Channel, ...]
    """Those that had something to say of it."""
    children: dict[str, tuple[Outcome, ...]]
    """By the name of a cell."""
    unusable: int = 0
    """Replies that held no summary, plan or code."""


@dataclass(frozen=True)
class Game:
    """The channels' worth for one outcome, with all reports in one form."""

    form: Shown
    outcome: Outcome
    shares: dict[str, Estimate]
    """v(S), by subset: `none`, or its channels joined by `+`."""
    banzhaf: dict[str, Estimate]
    shapley: dict[str, Estimate]
    interactions: dict[str, Estimate]
    """Of each subset with two or more channels. Above 0, they complement each other."""


@dataclass(frozen=True)
class Contrast:
    """A control, or a transfer, against the cell from which it differs in one thing."""

    cell: str
    against: str
    outcome: Outcome
    share: float
    share_against: float
    difference: Estimate


@dataclass(frozen=True)
class Group:
    """All Programs, or those of one generation, or those with one kind of Verdict."""

    label: str
    programs: int
    games: tuple[Game, ...]
    contrasts: tuple[Contrast, ...]
    generation: int | None = None
    status: str | None = None


@dataclass(frozen=True)
class Quote:
    """What a study takes, as it is stated before the first query."""

    programs: int
    """Those that the budget has room for, out of `chosen`."""
    chosen: int
    queries: int
    """Still to be asked for those."""
    expected_usd: float | None
    worst_usd: float | None
    queries_for_all: int
    """At most, with those already asked: a `--max-queries` that is enough."""
    expected_usd_for_all: float | None


@dataclass(frozen=True)
class Attribution:
    status: Literal["done", "waiting", "stopped", "quoted"]
    reason: str
    runs: tuple[str, ...]
    models: dict[str, str]
    """By role."""
    samples: int
    fast: float
    quote: Quote | None = None
    queries: int = 0
    cost_usd: float | None = None
    environment: Environment | None = None
    notes: tuple[str, ...] = ()
    policy: FeedbackPolicy = field(default_factory=FeedbackPolicy)
    groups: tuple[Group, ...] = ()
    families: tuple[Family, ...] = ()
    """The finished ones. All figures follow from these."""
    format: int = ATTRIBUTION_FORMAT
