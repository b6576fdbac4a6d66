import pytest

from burnish.core.problem import Environment
from burnish.core.result import Contribution, Result
from burnish.core.settings import Settings
from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.studies.results import Row, tally
from burnish.studies.tables import markdown

VERDICT = Verdict("correct", "", baselines={"eager": Baseline("eager", 1, 2**21)}, peak_memory_bytes=2**20)


def results(**problems):
    rows = []
    for name, gains in problems.items():
        parts = tuple(Contribution(group, ("a step",), x and Ratio(x, x, x)) for group, x in gains.items())
        rows.append(Row.of(name, Result(name, "improved", "", verdict=VERDICT, contributions=parts)))
    return tally(rows, list(problems), Settings(), None, Environment("cpu", "a CPU", "2.13.0"))


def test_the_gains_of_each_group_and_their_geomeans():
    found = results(a={"launch overhead": 8, "rewrites": None, "kernels": 4}, b={"launch overhead": 2}, c={})
    assert found.gains == pytest.approx({"launch overhead": 4, "rewrites": 1, "precision": 1, "kernels": 2})
    assert markdown(found).partition("| a | 8.00x | - | - | 4.00x |\n")[2].splitlines()[:2] == [
        "| b | 2.00x | - | - | - |",
        "| geomean | 4.00x | 1.00x | 1.00x | 2.00x |",
    ]


def test_without_contributions_there_is_no_table_of_gains():
    assert "group of steps" not in markdown(results(a={}))


def test_eagers_peak_memory_is_beside_the_programs():
    assert "| 1.0 MiB | 2.0 MiB |" in markdown(results(a={}))
