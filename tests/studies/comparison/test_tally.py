import dataclasses
import random

import pytest

from burnish.core.metrics import Milestone
from burnish.core.problem import Environment
from burnish.core.settings import Budget, Settings
from burnish.studies.comparison import tables
from burnish.studies.comparison.results import Entry
from burnish.studies.comparison.tally import tally
from burnish.studies.comparison.variants import Variant

CPU = Environment("cpu", "a CPU", "2.13.0")


def runs(variant, speedups, problem="p", **fields):
    """One for each seed. Text is the status of an unfinished one."""
    return [
        Entry(
            variant,
            seed,
            problem,
            *((x, "", {}) if isinstance(x, str) else ("improved", "", {"eager": x})),
            **fields,
        )
        for seed, x in enumerate(speedups)
    ]


def compared(entries, environments=(CPU,)):
    variants = [Variant(name, Settings()) for name in dict.fromkeys(run.variant for run in entries)]
    return tally(variants, entries, [run.problem for run in entries], Budget(), None, environments)


def test_the_geomean_has_students_interval_on_the_logs_and_a_missing_baseline_counts_as_one():
    (variant,) = compared(runs("a", [1.0, 2.0, 4.0])).variants
    reach = 2 ** (4.303 / 3**0.5)
    assert dataclasses.astuple(variant.geomean["eager"]) == pytest.approx((2, 2 / reach, 2 * reach), rel=1e-3)
    assert (variant.geomean["tuned"].ratio, variant.failures["tuned"]) == (1, 3)


@pytest.mark.parametrize(
    ("other", "finding"),
    [
        ([1.1, 2.21, 4.39], "faster"),
        ([0.9, 1.81, 3.59], "slower"),
        ([1.0, 2.0, 4.0], "indistinguishable"),
        ([1.01, 2.02, 4.04], "indistinguishable"),
        ([4.4, 2.2, 1.1], "indistinguishable"),
    ],
)
def test_pairing_by_seed_sees_a_gain_that_the_seeds_own_spread_would_hide(other, finding):
    assert compared(runs("a", [1.0, 2.0, 4.0]) + runs("b", other)).pairs[0].finding == finding


@pytest.mark.parametrize(("gain", "least", "most"), [(1.0, 0, 0.08), (1.5, 0.9, 1)])
def test_how_often_five_noisy_seeds_show_a_difference(gain, least, most):
    dice, found = random.Random(0), []
    for _ in range(300):
        a, b = ([scale * dice.lognormvariate(0, 0.1) for _ in range(5)] for scale in (2, 2 * gain))
        found.append(compared(runs("a", a) + runs("b", b)).pairs[0].finding != "indistinguishable")
    assert least <= sum(found) / len(found) <= most


def test_two_seeds_give_no_finding_however_large_the_difference():
    found = compared(runs("a", [1.0, 1.0]) + runs("b", [9.0, 9.0]))
    assert (found.pairs[0].ratio.low, found.pairs[0].finding) == (None, "too_few_seeds")
    assert "Give --repeats 3 or more" in next(tables.caveats(found))


@pytest.mark.parametrize("status", ["waiting", "stopped", "pending", "crashed", "error"])
def test_a_seed_that_one_variant_has_not_finished_counts_for_none(status):
    found = compared(runs("a", [2.0, 2.0, 50.0], queries=1) + runs("b", [2.0, 2.0, status], queries=1))
    assert (found.counted_seeds, found.pairs[0].ratio.ratio) == ((0, 1), 1)
    assert (found.variants[0].counted.queries, found.variants[0].spent.queries) == (2, 3)
    assert next(tables.caveats(found)).startswith("Provisional")


def test_a_problem_that_keeps_crashing_costs_only_itself():
    entries = [run for name in "pq" for variant in "ab" for run in runs(variant, [2.0] * 3, name)]
    found = compared(entries + runs("a", [9.0] * 3, "r") + runs("b", [9.0, "crashed", "crashed"], "r"))
    assert (found.counted_seeds, found.counted_problems, found.status) == ((0, 1, 2), ("p", "q"), "crashed")


def test_with_nothing_finished_there_are_no_figures():
    found = compared(runs("a", [2.0]) + runs("b", ["waiting"]))
    assert (found.pairs, found.variants[0].geomean) == ((), {})
    assert "nothing to compare yet" in tables.markdown(found)


def test_curves_are_read_at_the_same_spend():
    def spending(variant, queries, price, *steps):
        curve = (Milestone(0, 0.0, 1.0), *(Milestone(n, price and n * price, x) for n, x in steps))
        return runs(variant, [steps[-1][1]], queries=queries, cost_usd=price and queries * price, curve=curve)

    dear, cheap = spending("dear", 4, 1.0, (1, 2.0), (4, 5.0)), spending("cheap", 8, 0.1, (7, 3.0))
    found = compared(dear + cheap + spending("local", 2, None, (2, 1.5)) + runs("rules", [1.2]))
    by_queries, by_cost = tables.at_equal_spend(found)
    assert by_queries == (
        ["variant", "at 2 queries", "at 4 queries", "at 6 queries", "at 8 queries"],
        [
            ["dear", "2.00x", "5.00x", "5.00x", "5.00x"],
            ["cheap", "1.00x", "1.00x", "1.00x", "3.00x"],
            ["local", *["1.50x"] * 4],
            ["rules", *["1.20x"] * 4],
        ],
    )
    assert by_cost[0][1:] == ["at $1.00", "at $2.00", "at $3.00", "at $4.00"]
    assert [row[1] for row in by_cost[1]] == ["2.00x", "3.00x", "unpriced", "1.20x"]
    assert found.cost_usd is None


def test_different_devices_are_named_as_a_possible_cause():
    found = compared(runs("a", [2.0] * 3), [CPU, dataclasses.replace(CPU, device_name="another")])
    assert "different devices" in next(tables.caveats(found))
