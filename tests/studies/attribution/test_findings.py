import random

import pytest

from burnish.studies.attribution.findings import game_in, groups_of
from burnish.studies.attribution.games import banzhaf, shapley, subsets
from tests.studies.attribution.families import FORMS, TOOLS, family, game, values

CHECK = dict(zip(subsets(TOOLS), [0.1, 0.2, 0.1, 0.3, 0.3, 0.4, 0.4, 0.8], strict=True))


def test_ten_programs_whose_shares_are_the_check_vector_give_its_values():
    families = [
        family(lambda cell, n=n: "passes" if n < round(10 * CHECK[cell.channels]) else "fails")
        for n in range(10)
    ]
    found = game(groups_of(families, FORMS)[0], "passes")

    assert list(values(found.shares).values()) == pytest.approx(list(CHECK.values()))
    assert values(found.banzhaf) == pytest.approx({"debugger": 0.20, "analyzer": 0.15, "profiler": 0.30})
    assert values(found.interactions) == pytest.approx(
        {
            "debugger+analyzer": 0.1,
            "debugger+profiler": 0.0,
            "analyzer+profiler": 0.1,
            "debugger+analyzer+profiler": 0.2,
        }
    )
    # Each player's dividend, half of each of its pairs' and a third of the triple's.
    thirds = {"debugger": 0.15, "analyzer": 0.1, "profiler": 0.25}
    assert values(found.shapley) == pytest.approx({name: x + 0.2 / 3 for name, x in thirds.items()})


def test_shapley_values_share_out_the_whole_gain_and_banzhaf_values_need_not():
    players = ("a", "b", "c", "d")
    worth = {subset: random.Random(str(subset)).random() for subset in subsets(players)}
    gain = worth[players] - worth[()]
    assert sum(shapley(worth.get, players, x) for x in players) == pytest.approx(gain)
    assert sum(banzhaf(worth.get, players, x) for x in players) != pytest.approx(gain)


def test_the_best_child_counts_and_reaches_every_lower_outcome():
    children = iter(["fails", "fast", "builds"] * 99)
    (whole, *_) = groups_of([family(lambda _: next(children), samples=3)], FORMS)
    reached = {x.outcome: x.shares["none"].value for x in whole.games}
    assert reached == {"builds": 1, "passes": 1, "fast": 1, "faster": 0}


def test_a_channel_that_was_silent_on_a_program_is_worth_nothing_there():
    heard = [family(lambda cell: "passes" if "profiler" in cell.channels else "fails")] * 3
    silent = [family(lambda _: "passes", channels=("debugger",), generation=2, status="wrong")]
    whole, first, second, correct, wrong = groups_of([*heard, *silent], FORMS)

    assert game(whole, "passes").banzhaf["profiler"].value == 0.75
    assert (first.generation, first.programs, game(first, "passes").banzhaf["profiler"].sign) == (1, 3, 1)
    assert (second.generation, list(game(second, "passes").banzhaf)) == (2, ["debugger"])
    assert (correct.status, wrong.status) == ("correct", "wrong")
    assert game(wrong, "passes").banzhaf["debugger"].low is None, "One Program gives no interval."


def test_controls_and_transfers_are_paired_with_the_cell_that_they_vary():
    def child(cell):
        return "passes" if cell.plan == "own" and cell.planner == "planner" else "fails"

    (whole, *_) = groups_of([family(child, transfer=True)] * 4, FORMS)
    found = {(x.cell, x.against): x.difference.value for x in whole.contrasts if x.outcome == "passes"}
    assert found == {
        ("no-plan", "planned"): -1,
        ("generic-plan", "planned"): -1,
        ("other-plan", "planned"): -1,
        ("transfer", "recipient-plan"): 1,
        ("transfer", "recipient-no-plan"): 1,
    }


def noisy_signs(programs, gain, studies=100):
    """Of each tool's value, where a child passes by chance and the profiler adds `gain` to that chance."""
    draw = random.Random(programs)

    def child(cell):
        return "passes" if draw.random() < 0.1 + gain * ("profiler" in cell.channels) else "fails"

    for _ in range(studies):
        families = [family(child, samples=5) for _ in range(programs)]
        yield {name: x.sign for name, x in game_in(families, "raw", "passes").banzhaf.items()}


@pytest.mark.parametrize("programs", [3, 8, 30])
def test_noise_passes_for_an_effect_about_one_time_in_twenty_at_most(programs):
    signs = [sign for study in noisy_signs(programs, 0.0) for sign in study.values()]
    assert sum(map(abs, signs)) / len(signs) <= 0.08


def test_an_effect_is_found_through_noise_and_only_in_its_channel():
    studies = list(noisy_signs(30, 0.2))
    assert sum(study["profiler"] == 1 for study in studies) >= 95
    assert sum(study["analyzer"] != 0 for study in studies) <= 10
