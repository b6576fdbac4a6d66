import pytest

from burnish.core.verdict import Ratio
from burnish.studies.results import Row
from burnish.studies.scores import score


def test_a_failure_counts_as_one_and_a_slowdown_as_itself():
    found = score([8.0, 0.5, None, 1.0])
    assert found.geomean == pytest.approx(4**0.25)
    assert found.mean == pytest.approx(10.5 / 4)
    assert (found.problems, found.failures, found.minimum, found.success_rate) == (4, 1, 0.5, 0.75)


def test_fast_p_needs_a_correct_program_strictly_above_p():
    fast_p = score([2.0, 0.5, None, 1.0]).fast_p
    assert fast_p == {"0": 0.75, "0.5": 0.5, "0.8": 0.5, "1": 0.25, "1.5": 0.25, "2": 0.0}


def test_a_suite_of_failures():
    found = score([None, None])
    assert (found.geomean, found.minimum, found.success_rate, found.fast_p["0"]) == (1.0, None, 0.0, 0.0)


def test_the_reference_ties_with_eager_and_keeps_its_loss_to_other_baselines():
    speedup = {"eager": Ratio(1.01, 0.98, 1.03), "tuned": Ratio(0.7, 0.6, 0.8)}
    row = Row("a", "unchanged", "", origin="reference", speedup=speedup)
    assert [row.ratio_over(name) for name in ("eager", "tuned", "compile")] == [1.0, 0.7, None]


@pytest.mark.parametrize("status", ["unverifiable", "stopped", "waiting", "error"])
def test_only_a_finished_and_verified_run_scores(status):
    assert Row("a", status, "", speedup={"eager": Ratio(3, 3, 3)}).ratio_over("eager") is None
