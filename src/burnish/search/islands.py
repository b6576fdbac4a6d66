"""PIKE-O's library: a population on a ring of islands, and an archive of the elite."""

import functools
import random
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.settings import PikeOSettings
from burnish.core.verdict import Judged
from burnish.search.frame import Library

_TOP, _FURTHER, _INSPIRATIONS = 3, 2, 3
_GRID = 10


@dataclass(frozen=True)
class Member:
    judged: Judged
    island: int
    is_migrant: bool = False

    @property
    def source(self) -> str:
        return self.judged.program.source


class Islands:
    """Both lists are kept fastest first. Of two that are equally fast, the earlier ranks first."""

    def __init__(self, settings: PikeOSettings) -> None:
        self._settings = settings
        self.population: list[Member] = []
        self.archive: list[Member] = []
        self._generations: Counter[int] = Counter()
        self._migrations = 0

    def on(self, island: int) -> list[Member]:
        return [member for member in self.population if member.island == island]

    def add(self, child: Member) -> None:
        """A child is one generation of its island. The island that has had most sets the time to migrate."""
        if all(member.source != child.source for member in self.archive):
            self.archive = _fastest([*self.archive, child], self._settings.archive)
        self._settle([child])
        self._generations[child.island] += 1
        if self._generations[child.island] // self._settings.migration_interval > self._migrations:
            self._migrations += 1
            self._migrate()

    def parent(self, island: int, dice: random.Random) -> Member | None:
        """None if the place that the dice name is empty."""
        throw, explore = dice.random(), self._settings.explore
        if throw < explore:
            pool = self.on(island)
        elif throw < explore + self._settings.exploit:
            pool = self.archive
        else:
            pool = self.population
        return dice.choice(pool) if pool else None

    def peers(self, parent: Member, dice: random.Random) -> list[Judged]:
        """The top three of its island and two more. The parent is not repeated."""
        ranked = self.on(parent.island)
        top, rest = (
            [member.judged for member in members if member.source != parent.source]
            for members in (ranked[:_TOP], ranked[_TOP:])
        )
        return top + dice.sample(rest, min(_FURTHER, len(rest)))

    def inspirations(self, shown: Sequence[Judged], dice: random.Random) -> list[Judged]:
        sources = {one.program.source for one in shown}
        elite = [one for one in self.grid().values() if one.program.source not in sources]
        return dice.sample(elite, min(_INSPIRATIONS, len(elite)))

    def grid(self) -> dict[tuple[int, int], Judged]:
        """The fastest Program of each cell, by length and by mean distance from the others' lines."""
        programs = Library(member.judged for member in self.population).fastest(len(self.population))
        cells: dict[tuple[int, int], Judged] = {}
        for one, cell in zip(programs, _cells(tuple(one.program.source for one in programs)), strict=True):
            cells.setdefault(cell, one)
        return cells

    def _migrate(self) -> None:
        count, share = self._settings.islands, self._settings.migration_share
        copies = []
        for island in range(count if share else 0):
            members = self.on(island)
            natives = [member for member in members if not member.is_migrant]
            for member in natives[: max(1, int(share * len(members)))]:
                copies += [Member(member.judged, (island + step) % count, True) for step in (1, -1)]
        self._settle(copies)

    def _settle(self, newcomers: Sequence[Member]) -> None:
        """An island holds a Program once."""
        members: dict[tuple[int, str], Member] = {}
        for member in (*self.population, *newcomers):
            members.setdefault((member.island, member.source), member)
        self.population = _fastest(list(members.values()), self._settings.population)


def _fastest(members: Sequence[Member], count: int) -> list[Member]:
    return sorted(members, key=lambda member: -member.judged.speed)[:count]


@functools.lru_cache(maxsize=8)
def _cells(sources: tuple[str, ...]) -> list[tuple[int, int]]:
    """Cached, like each distance, since a population seldom changes, and then by one Program."""
    distances = [statistics.fmean([_distance(*sorted((a, b))) for b in sources]) for a in sources]
    return list(zip(_bins([len(source) for source in sources]), _bins(distances), strict=True))


@functools.lru_cache(maxsize=1024)
def _distance(first: str, second: str) -> float:
    a, b = set(first.split("\n")), set(second.split("\n"))
    return len(a ^ b) / len(a | b)


def _bins(values: Sequence[float]) -> list[int]:
    low, high = min(values, default=0), max(values, default=0)
    return [min(_GRID - 1, int(_GRID * (value - low) / (high - low or 1))) for value in values]
