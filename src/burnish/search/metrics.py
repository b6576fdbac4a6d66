"""PIKE's step metrics, from what a journal holds."""

import math
import re
import statistics
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from burnish.core.metrics import Milestone, StepMetrics
from burnish.core.verdict import Judged
from burnish.llm.code import without_reference
from burnish.runs.journal import Call

_REPAIR = re.compile(r"(.*)-fix\d+")
_PUNCTUATION = bytes.maketrans(*(text.encode() for text in (string.punctuation.replace("_", ""), " " * 31)))


@dataclass
class _Candidate:
    seed: Judged | None = None
    last: Judged | None = None
    repairs: set[str] = field(default_factory=set)
    """The ids of their Queries."""


def step_metrics(
    judged: Sequence[Judged],
    calls: Sequence[Call],
    reference: str = "",
    whole: Sequence[Judged] | None = None,
) -> StepMetrics | None:
    """None if no agent's Program was judged.

    A pasted copy of `reference` is not counted as source. If `judged` holds Programs for Regions,
    whose speedups are not the model's, `whole` gives the others, and the curve is drawn from those.
    """
    programs = _searched(judged)
    candidates = _candidates(programs, calls)
    if not candidates:
        return None
    correct = [(one.seed, one.last) for one in candidates if one.last and one.last.verdict.correct]
    broken = [one.last for one in candidates if one.last and (one.repairs or not one.last.verdict.correct)]
    texts = _Texts(reference)
    steps = [(texts[seed.program.source], texts[child.program.source]) for seed, child in correct if seed]
    return StepMetrics(
        candidates=len(candidates),
        correct=len(correct),
        source_lines=_mean(texts[child.program.source].lines.total() for _, child in correct),
        lines_changed=_mean(seed.lines_changed(child) for seed, child in steps),
        cosine_similarity=_mean(seed.cosine(child) for seed, child in steps),
        repairs_per_candidate=_mean(len(one.repairs) for one in candidates),
        share_repaired=_mean(last.verdict.correct for last in broken),
        curve=_curve((programs if whole is None else _searched(whole)).values(), calls),
    )


def _searched(judged: Sequence[Judged]) -> dict[str, Judged]:
    """Each Program's first Verdict, by id. A reply's Program inside `model.py`'s guards is no new one."""
    programs: dict[str, Judged] = {}
    for one in judged:
        parent = programs.get(one.program.parent or "")
        if not (parent and one.program.query and _same_reply(one, parent)):
            programs.setdefault(one.program.id, one)
    return programs


def _same_reply(a: Judged, b: Judged) -> bool:
    return (a.program.query, a.program.steps) == (b.program.query, b.program.steps)


def _candidates(programs: Mapping[str, Judged], calls: Sequence[Call]) -> list[_Candidate]:
    """A repair is known by its Query's name or, where no fixer takes part, by its broken parent."""
    by_query: defaultdict[str, _Candidate] = defaultdict(_Candidate)
    candidates: dict[int, _Candidate] = {}
    for one in programs.values():
        query, parent = one.program.query, programs.get(one.program.parent or "")
        if one.program.origin != "agent" or one.program.steps or not query:
            continue
        if repair := _REPAIR.fullmatch(query):
            candidate = by_query[repair[1]]
            candidate.repairs.add(query)
        elif parent and not parent.verdict.correct and parent.program.query in by_query:
            candidate = by_query[parent.program.query or ""]
            candidate.repairs.add(query)
        else:
            candidate = by_query[query]
            is_seed = parent and parent.program.origin in ("agent", "user") and not parent.program.steps
            candidate.seed = parent if is_seed else None
        candidate.last = one
        by_query[query] = candidates[id(candidate)] = candidate
    for call in calls:  # A repair may bring no code, or the same code again.
        if call.reply and (repair := _REPAIR.fullmatch(call.query)) and repair[1] in by_query:
            by_query[repair[1]].repairs.add(call.query)
    return list(candidates.values())


def _curve(programs: Iterable[Judged], calls: Sequence[Call]) -> tuple[Milestone, ...]:
    """A Program counts from the call that wrote it. One that no call of this Run wrote is free."""
    fastest: defaultdict[str | None, float] = defaultdict(float)
    answered = {call.query for call in calls if call.reply}
    for one in programs:
        if one.verdict.correct and one.program.origin not in ("baseline", "reference"):
            query = one.program.query if one.program.query in answered else None
            fastest[query] = max(fastest[query], one.speed)
    cost: float | None = 0.0
    curve = [Milestone(0, cost, max(1.0, fastest[None]))]
    for count, call in enumerate(calls, 1):
        if call.reply:
            cost = None if cost is None or call.reply.cost_usd is None else cost + call.reply.cost_usd
            if fastest[call.query] > curve[-1].speedup:
                curve.append(Milestone(count, cost, fastest[call.query]))
    return tuple(curve)


class _Text:
    """A source as bags of lines and of tokens, so that two are compared in linear time."""

    def __init__(self, source: str) -> None:
        self.lines = Counter(filter(None, map(str.strip, source.splitlines())))
        self.tokens = Counter(source.encode(errors="replace").translate(_PUNCTUATION).split())
        self.norm = math.hypot(*self.tokens.values())

    def lines_changed(self, other: "_Text") -> int:
        shared = sum(min(self.lines[line], other.lines[line]) for line in self.lines.keys() & other.lines)
        return self.lines.total() + other.lines.total() - 2 * shared

    def cosine(self, other: "_Text") -> float:
        dot = sum(self.tokens[token] * other.tokens[token] for token in self.tokens.keys() & other.tokens)
        return dot / (self.norm * other.norm) if dot else 0.0


class _Texts(dict[str, _Text]):
    def __init__(self, reference: str) -> None:
        self._reference = reference

    def __missing__(self, source: str) -> _Text:
        return self.setdefault(source, _Text(without_reference(source, self._reference)))


def _mean(values: Iterable[float]) -> float | None:
    return statistics.fmean(listed) if (listed := list(values)) else None
