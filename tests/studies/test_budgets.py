import random

import pytest

from burnish.core.settings import Budget
from burnish.studies.budgets import raised_caps, run_budget


@pytest.mark.parametrize(
    ("own_cap", "total", "selected", "others", "share"),
    [
        (None, None, [0, 0], [], None),
        (None, 9, [0, 0, 0], [], 3),
        (2, 9, [0, 0, 0], [], 2),
        (None, 9, [3, 1, 0], [], 3),
        (None, 9, [0, 0], [5], 2),
        (None, 9, [7, 0, 0], [], 1),
        (None, 9, [1, 0], [10], 0),
    ],
)
def test_each_runs_share_of_the_total(own_cap, total, selected, others, share):
    assert run_budget(Budget(7, own_cap), total, selected, others) == Budget(7, share)


def test_the_total_holds_when_every_run_spends_all_that_it_may():
    draw = random.Random(0)
    for _ in range(200):
        selected, others = ([draw.random() ** 3 for _ in range(draw.randint(n, 5))] for n in (1, 0))
        total = sum(selected) + sum(others) + draw.random()
        share = run_budget(Budget(), total, selected, others).max_cost
        assert sum(others) + sum(max(spent, share) for spent in selected) == pytest.approx(total)


def test_lifting_a_cap_raises_it():
    assert raised_caps(Budget(5, 1.0, None), Budget(6, None, 10.0)) == ["max_queries", "max_cost"]
