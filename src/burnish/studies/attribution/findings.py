"""From the children's outcomes to values with intervals.

A share of Programs is a mean over them, and every measure is linear. So each Program has a value of its
own, and resampling those values is resampling the Programs.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from burnish.core.attribution import OUTCOMES, Contrast, Estimate, Family, Game, Group, Outcome, Shown
from burnish.core.feedback import CHANNELS, Channel
from burnish.studies.attribution.cells import CONTRASTS, PLANNED, fullest, subset_name
from burnish.studies.attribution.games import Worth, banzhaf, interaction, shapley, subsets
from burnish.studies.intervals import mean_interval

_DIGITS = 9
"""Drops rounding error, which would otherwise put an interval of no width beside 0."""


def groups_of(families: Sequence[Family], forms: Sequence[Shown]) -> tuple[Group, ...]:
    def group(label: str, generation: int | None = None, status: str | None = None) -> Group:
        members = [x for x in families if generation in (None, x.generation) and status in (None, x.status)]
        games = tuple(game_in(members, form, outcome) for form in forms for outcome in OUTCOMES[1:])
        return Group(label, len(members), games, tuple(_contrasts(members, forms)), generation, status)

    if not families:
        return ()
    return (
        group("all Programs"),
        *(group(f"generation {n}", generation=n) for n in sorted({x.generation for x in families})),
        *(group(f"Verdict {status}", status=status) for status in sorted({x.status for x in families})),
    )


def players_in(families: Sequence[Family]) -> tuple[Channel, ...]:
    return tuple(channel for channel in CHANNELS if any(channel in x.channels for x in families))


def worth_of(family: Family, form: Shown, score: Callable[[int], float]) -> Worth[Channel]:
    """`score` takes the rank of the best child's outcome. A silent channel changes nothing."""

    def worth(channels: tuple[Channel, ...]) -> float:
        shown = [channel for channel in channels if channel in family.channels]
        return score(_best(family, subset_name(shown, form)))

    return worth


def estimate(values: Sequence[float], low: float = -1.0, high: float = 1.0) -> Estimate:
    """`low` and `high` bound what the values can be."""
    mean = round(statistics.fmean(values), _DIGITS)
    if (interval := mean_interval(values)) is None:
        return Estimate(mean)
    return Estimate(mean, round(max(low, interval[0]), _DIGITS), round(min(high, interval[1]), _DIGITS))


def game_in(families: Sequence[Family], form: Shown, outcome: Outcome) -> Game:
    players = players_in(families)
    games = [worth_of(family, form, partial(_reaches, outcome)) for family in families]
    return Game(
        form,
        outcome,
        {subset_name(s): estimate([worth(s) for worth in games], low=0.0) for s in subsets(players)},
        {player: estimate([banzhaf(worth, players, player) for worth in games]) for player in players},
        {player: estimate([shapley(worth, players, player) for worth in games]) for player in players},
        {
            subset_name(s): estimate(
                [interaction(worth, s) for worth in games], -(most := 2.0 ** (len(s) - 1)), most
            )
            for s in subsets(players)
            if len(s) > 1
        },
    )


def _contrasts(families: Sequence[Family], forms: Sequence[Shown]) -> Iterator[Contrast]:
    def best(family: Family, name: str) -> int:
        full = fullest(family.channels, forms)
        return _best(family, subset_name(full.channels, full.form) if name == PLANNED else name)

    for cell, against in CONTRASTS:
        if not (members := [family for family in families if cell in family.children]):
            continue
        for outcome in OUTCOMES[1:]:
            ours, theirs = ([_reaches(outcome, best(x, name)) for x in members] for name in (cell, against))
            difference = estimate([a - b for a, b in zip(ours, theirs, strict=True)])
            yield Contrast(
                cell, against, outcome, statistics.fmean(ours), statistics.fmean(theirs), difference
            )


def _best(family: Family, cell: str) -> int:
    return max(map(OUTCOMES.index, family.children[cell]))


def _reaches(outcome: Outcome, rank: int) -> float:
    return float(rank >= OUTCOMES.index(outcome))
