"""PIKE-O's selection, replacement and migration."""

import random
from collections import Counter

import pytest

from burnish.core.program import Program
from burnish.core.settings import PikeOSettings
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.search.islands import Islands, Member


def member(speed, island=0, text=""):
    verdict = Verdict("correct", "", speedup={"eager": Ratio(speed, speed, speed)})
    return Member(Judged(Program(f"speed = {speed}\n{text}"), verdict), island)


def filled(members, **settings):
    islands = Islands(PikeOSettings(**settings))
    for one in members:
        islands.add(one)
    return islands


def speeds(members):
    return [one.judged.speed for one in members]


def test_a_full_archive_drops_its_worst_and_a_full_population_its_weakest():
    islands = filled(member(n, n % 3) for n in random.Random(0).sample(range(1, 41), 40))
    assert speeds(islands.archive) == list(range(40, 28, -1))
    assert speeds(islands.population) == list(range(40, 15, -1))


def test_a_program_is_once_in_the_archive_and_once_on_an_island():
    islands = filled([member(2), member(2), member(2, island=1)])
    assert (len(islands.archive), len(islands.on(0)), len(islands.on(1))) == (1, 1, 1)


def test_a_parent_comes_from_its_island_the_archive_or_anywhere():
    islands, dice = filled([member(1, 0), member(2, 1), member(3, 2)], archive=1), random.Random(0)
    drawn = Counter(islands.parent(0, dice).judged.speed for _ in range(20_000))
    shares = [drawn[speed] / 20_000 for speed in (1, 2, 3)]
    assert shares == pytest.approx([0.2 + 0.1 / 3, 0.1 / 3, 0.7 + 0.1 / 3], abs=0.01)


def test_exploit_only_draws_from_all_of_the_archive_and_nothing_else():
    islands, dice = filled(map(member, range(1, 11)), archive=4, explore=0, exploit=1), random.Random(0)
    assert {islands.parent(0, dice).judged.speed for _ in range(200)} == {7, 8, 9, 10}


def test_an_empty_island_has_no_parent():
    assert filled([member(2)], explore=1, exploit=0).parent(1, random.Random(0)) is None


@pytest.mark.parametrize(("parent", "top"), [(1, [9, 8, 7]), (8, [9, 7])])
def test_peers_are_the_islands_top_three_and_two_more(parent, top):
    islands, seen = filled([*map(member, range(1, 10)), member(99, island=1)]), set()
    for seed in range(50):
        *best, a, b = [one.speed for one in islands.peers(member(parent), random.Random(seed))]
        assert (best, a != b) == (top, True)
        seen |= {a, b}
    assert seen == set(range(1, 7)) - {parent}


def test_a_cell_of_the_grid_keeps_its_fastest():
    common = "".join(f"line {n}\n" for n in range(50))
    odd = common.replace("line", "LINE")
    islands = filled(
        [member(1, 0, common), member(2, 1, common), member(3, 0, odd), member(4, 0, common * 9)]
    )
    assert {cell: one.speed for cell, one in islands.grid().items()} == {(0, 0): 2, (0, 9): 3, (9, 0): 4}


def test_inspirations_are_three_of_the_grid_that_are_not_shown_yet():
    islands = filled(member(n, n % 3, "#" * 100 * n) for n in range(1, 7))
    everyone = [one.judged for one in islands.population]
    assert len(islands.inspirations([], random.Random(0))) == 3
    assert islands.inspirations(everyone[1:], random.Random(0)) == everyone[:1]


def test_every_50_generations_each_island_copies_its_top_tenth_to_both_neighbours():
    def migrants():
        return [speeds(one for one in islands.on(island) if one.is_migrant) for island in range(4)]

    islands = filled([member(500, 1), *map(member, range(1, 50))], islands=4, population=200)
    assert migrants() == [[], [], [], []]
    islands.add(member(50))
    tenth = [50, 49, 48, 47, 46]
    assert migrants() == [[500], tenth, [500], tenth]
    assert len(islands.on(0)) == 51 and not any(one.is_migrant for one in islands.archive)

    for n in range(1, 50):
        islands.add(member(n / 100))
    assert migrants() == [[500], tenth, [500], tenth]
    islands.add(member(0.5))
    # Copies stay where they are: 500 never reaches island 3, nor island 0's best island 2.
    assert migrants() == [[500], list(range(50, 40, -1)), [500], list(range(50, 40, -1))]


@pytest.mark.parametrize("settings", [{"islands": 1}, {"migration_share": 0}])
def test_nothing_migrates_on_one_island_or_with_no_share(settings):
    assert len(filled(map(member, range(1, 6)), migration_interval=1, **settings).population) == 5
