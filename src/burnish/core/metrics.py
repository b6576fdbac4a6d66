"""How a search by agents moved: the size of its steps, its repairs, and its gain for its cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Milestone:
    """The best speedup over eager, from the moment that this much had been spent."""

    queries: int
    cost_usd: float | None
    speedup: float


@dataclass(frozen=True)
class StepMetrics:
    """A candidate is a first draft with its repairs. Each mean is None where there is nothing to average."""

    candidates: int = 0
    correct: int = 0
    """The candidates that ended correct."""
    source_lines: float | None = None
    """Over the correct candidates, without blank lines."""
    lines_changed: float | None = None
    """Added and removed from seed to child, over the correct candidates that have a seed."""
    cosine_similarity: float | None = None
    """Of the token counts of the same seeds and children."""
    repairs_per_candidate: float | None = None
    share_repaired: float | None = None
    """Of the candidates whose first draft was broken."""
    curve: tuple[Milestone, ...] = ()
    """From before the first query, through each new best."""
