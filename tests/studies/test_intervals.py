import random

import pytest

from burnish.studies.intervals import mean_interval, student_quantile


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.706), (2, 4.303), (9, 2.262), (120, 1.980)])
def test_students_quantiles_match_the_tables(degrees, tabled):
    assert student_quantile(degrees) == pytest.approx(tabled, abs=1e-3)


@pytest.mark.parametrize("count", [3, 5, 20])
def test_the_interval_covers_the_true_mean_nineteen_times_in_twenty(count):
    draw = random.Random(count)
    intervals = [mean_interval([draw.gauss(1, 2) for _ in range(count)]) for _ in range(1000)]
    assert 930 <= sum(low <= 1 <= high for low, high in intervals) <= 975


def test_two_values_give_no_interval_and_the_order_of_more_does_not_matter():
    assert mean_interval([1.0, 1.0]) is None
    assert mean_interval([0, 0, 0, 0, 9, 1]) == pytest.approx(mean_interval([9, 0, 1, 0, 0, 0]))
