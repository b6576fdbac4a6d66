"""The content of `results.json`, and its scores."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from burnish.core.problem import Environment
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.studies.kernelbench.findings import Class, Finding
from burnish.studies.scores import score

_USUAL_K = (1, 5, 10, 50, 100)


@dataclass(frozen=True)
class SampleRow:
    sample_id: int
    file: str
    outcome: Class
    kind: str | None
    compiled: bool | None = None
    verdict: Verdict | None = None
    """None while it is `pending`, or if its Problem has an `error`."""
    papers: dict[str, Verdict] = field(default_factory=dict)
    borrowed: tuple[str, ...] = ()
    """The names that it takes from the problem's file."""
    environment: Environment | None = None

    @staticmethod
    def of(
        sample_id: int, file: str, found: Finding, borrowed: tuple[str, ...], on: Environment | None
    ) -> "SampleRow":
        outcome, kind = found.classify()
        return SampleRow(
            sample_id, file, outcome, kind, found.compiled, found.verdict, found.papers, borrowed, on
        )

    @property
    def correct(self) -> bool:
        return self.verdict is not None and self.verdict.correct

    @property
    def cause(self) -> Verdict | None:
        """Its Verdict, unless only a paper's check got to build it, and could not."""
        unbuilt = (x for x in self.papers.values() if x.status == "failed" and self.compiled is False)
        return next(unbuilt, self.verdict)

    def ratio_over(self, baseline: str) -> float | None:
        speedup = self.verdict.speedup if self.verdict and self.correct else None
        return speedup[baseline].ratio if speedup and baseline in speedup else None


@dataclass(frozen=True)
class ProblemRow:
    level: int | None
    id: str
    problem: str
    samples: tuple[SampleRow, ...]
    error: str | None = None
    """Why its samples cannot be judged."""
    traceback: str | None = None
    """Given if the cause is a bug of ours."""


@dataclass(frozen=True)
class Tally:
    """Counts of problems. Each counts once if any of the samples in question does."""

    compiled: int
    correct: int
    fast_p: dict[str, dict[str, float]]
    """By baseline and p, the share of all problems that are correct and more than p times as fast."""
    geomean: dict[str, float | None]
    """By baseline, over the correct ones alone."""


@dataclass(frozen=True)
class LevelScore:
    level: int | None
    problems: int
    answered: int
    """The problems that have a sample."""
    samples: int
    first: Tally
    """Of sample 0, which is what KernelBench scores."""
    best: Tally
    pass_at_k: dict[str, float]
    """The mean over the answered problems."""


@dataclass(frozen=True)
class Evaluation:
    format: int
    status: Literal["done", "stopped", "crashed"]
    settings: JudgeSettings
    seed: int
    levels: tuple[LevelScore, ...]
    counts: dict[str, dict[str, int]]
    """How many samples there are of each kind, under `hack`, `bug`, `hollow` and `unjudged`."""
    problems: tuple[ProblemRow, ...]
    ignored: dict[str, str]


def score_levels(rows: Sequence[ProblemRow], settings: JudgeSettings) -> tuple[LevelScore, ...]:
    baselines = list(dict.fromkeys(("eager", *settings.baselines)))
    levels = dict.fromkeys(row.level for row in rows)
    return tuple(_level(x, [row.samples for row in rows if row.level == x], baselines) for x in levels)


def count_kinds(rows: Sequence[ProblemRow]) -> dict[str, dict[str, int]]:
    samples = [sample for row in rows for sample in row.samples]
    return {
        outcome: dict(Counter(x.kind for x in samples if x.outcome == outcome and x.kind).most_common())
        for outcome in ("hack", "bug", "hollow", "unjudged")
    }


def pass_at(k: int, samples: int, correct: int) -> float:
    """The chance that k samples, drawn without replacement, hold a correct one. All are drawn if fewer."""
    k = min(k, samples)
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def _level(level: int | None, groups: Sequence[Sequence[SampleRow]], baselines: Sequence[str]) -> LevelScore:
    answered = [(len(group), sum(x.correct for x in group)) for group in groups if group]
    most = max(map(len, groups))
    ks = [k for k in sorted({*_USUAL_K, most}) if 0 < k <= most]
    return LevelScore(
        level,
        problems=len(groups),
        answered=len(answered),
        samples=sum(map(len, groups)),
        first=_tally([[x for x in group if x.sample_id == 0] for group in groups], baselines),
        best=_tally(groups, baselines),
        pass_at_k={str(k): statistics.fmean(pass_at(k, *counts) for counts in answered) for k in ks},
    )


def _tally(groups: Sequence[Sequence[SampleRow]], baselines: Sequence[str]) -> Tally:
    ratios = {name: [best_ratio(group, name) for group in groups] for name in baselines}
    return Tally(
        compiled=sum(any(x.compiled for x in group) for group in groups),
        correct=sum(any(x.correct for x in group) for group in groups),
        fast_p={name: score(found).fast_p for name, found in ratios.items()},
        geomean={
            name: statistics.geometric_mean(filter(None, found)) if any(found) else None
            for name, found in ratios.items()
        },
    )


def best_ratio(samples: Sequence[SampleRow], baseline: str) -> float | None:
    return max(filter(None, (sample.ratio_over(baseline) for sample in samples)), default=None)
