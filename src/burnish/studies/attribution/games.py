"""How a cooperative game's worth divides among its players. Each measure is linear in the game."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
Worth = Callable[[tuple[T, ...]], float]
"""Of a subset of the players, which is given in their order."""


def subsets(players: Sequence[T]) -> Iterator[tuple[T, ...]]:
    """The smallest first."""
    for size in range(len(players) + 1):
        yield from itertools.combinations(players, size)


def banzhaf(worth: Worth[T], players: Sequence[T], player: T) -> float:
    return math.fsum(gain for _, gain in _gains(worth, players, player)) / 2 ** (len(players) - 1)


def shapley(worth: Worth[T], players: Sequence[T], player: T) -> float:
    count = len(players)
    return (
        math.fsum(gain / math.comb(count - 1, size) for size, gain in _gains(worth, players, player)) / count
    )


def interaction(worth: Worth[T], together: Sequence[T]) -> float:
    """What these give together, beyond what all their smaller subsets explain."""
    return math.fsum((-1) ** (len(together) - len(part)) * worth(part) for part in subsets(together))


def _gains(worth: Worth[T], players: Sequence[T], player: T) -> Iterator[tuple[int, float]]:
    """The size of each subset without the player, and what the player adds to it."""
    for joined in subsets(players):
        if player in joined:
            others = tuple(other for other in joined if other != player)
            yield len(others), worth(joined) - worth(others)
