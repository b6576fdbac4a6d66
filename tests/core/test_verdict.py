import math
import random

import pytest

from burnish.core.program import Program
from burnish.core.verdict import Baseline, Judged, OutputError, Ratio, Verdict


def test_drift_that_both_share_cancels():
    assert Ratio.of([2, 20, 200], [1, 10, 100]) == Ratio(2, 2, 2)


@pytest.mark.parametrize(("rounds", "low", "high"), [(1, 1, 1), (6, 1, 6), (9, 2, 8), (20, 6, 15)])
def test_the_interval_is_the_sign_tests(rounds, low, high):
    assert Ratio.of(range(rounds, 0, -1), [1] * rounds) == Ratio((rounds + 1) / 2, low, high)


def test_one_disturbed_round_changes_nothing():
    assert Ratio.of([2.0] * 12, [1.0] * 11 + [50.0]) == Ratio(2, 2, 2)


def test_the_interval_covers_the_true_ratio_95_times_in_100():
    noise = random.Random(0)
    ratios = [
        Ratio.of([1.5 * noise.lognormvariate(0, 0.2) for _ in range(15)], [1] * 15) for _ in range(2000)
    ]
    assert 0.95 <= sum(r.low <= 1.5 <= r.high for r in ratios) / len(ratios) < 0.99


def test_rounds_must_pair_up():
    with pytest.raises(ValueError):
        Ratio.of([1, 2], [1])


@pytest.mark.parametrize(
    ("ratio", "wins"),
    [(Ratio(1.1, 1.05, 1.2), True), (Ratio(1.1, 0.99, 1.2), False), (Ratio(1.01, 1.005, 1.015), False)],
)
def test_a_win_clears_both_the_interval_and_the_noise_between_processes(ratio, wins):
    assert ratio.is_win is wins


@pytest.mark.parametrize(("error", "limit", "share"), [(1, 4, 0.25), (0, 0, 0), (1e-9, 0, math.inf)])
def test_an_errors_share_of_its_limit(error, limit, share):
    assert OutputError("0", "given", "norm", error, limit).share == share


def test_a_win_across_two_races_must_hold_relative_to_eager_too():
    def judged(time_ms, eager_ms):
        measured = {"speedup": {}, "baselines": {"eager": Baseline("eager", eager_ms)}}
        return Judged(Program(""), Verdict("correct", "", rounds_ms=(time_ms,) * 9, **measured))

    assert judged(1.0, 10.0).beats(judged(1.2, 10.0))
    assert not judged(1.0, 10.0).beats(judged(1.2, 12.0))
    assert not judged(1.2, 15.0).beats(judged(1.0, 10.0))
