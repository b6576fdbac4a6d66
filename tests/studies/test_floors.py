import json

import pytest

from burnish.core.plain import to_plain
from burnish.core.problem import Environment, Problem
from burnish.core.profile import Peaks, Survey, Work
from burnish.core.program import Program
from burnish.core.result import Result
from burnish.core.settings import Settings
from burnish.core.verdict import Judged, Verdict
from burnish.runs.run import JOURNAL, Run
from burnish.studies.floors import row_of_run
from burnish.studies.folder import read_results, write_results
from burnish.studies.page import write_suite_page
from burnish.studies.results import tally

WINNER, LOSER = Program("winner = 1\n", "rules"), Program("loser = 1\n", "rules")
SURVEY = Survey(work=Work(4000, 100, 100, 800), peaks=Peaks(1e6, "float32", 1e6, 0.5))


def saved(folder, time_ms, surveys):
    verdict = Verdict("correct", "", time_ms=time_ms)
    result = Result(folder.name, "improved", "", origin="rules", verdict=verdict)
    with Run.create(folder, Problem(folder.name, ""), Settings()) as run:
        run.journal.record_judged("final", [Judged(LOSER, verdict), Judged(WINNER, verdict)])
        for program, survey in surveys.items():
            run.journal.set_note(Survey.key(program.id), to_plain(survey))
        run.save(result, f"# A header.\n\n{WINNER.source}")
    return result


def row(folder, time_ms, surveys):
    return row_of_run(folder.name, folder, saved(folder, time_ms, surveys))


def test_the_distance_is_the_judged_time_over_the_winners_floor(tmp_path):
    found = row(tmp_path / "a", 10.0, {WINNER: SURVEY})
    assert (found.floor_ms, found.bound, found.distance) == (4.0, "operations", 2.5)


@pytest.mark.parametrize("surveys", [{}, {LOSER: SURVEY}, {WINNER: Survey(missing=("Cut short.",))}])
def test_a_run_without_a_profile_of_its_winner_has_no_floor(tmp_path, surveys):
    found = row(tmp_path / "a", 10.0, surveys)
    assert (found.time_ms, found.floor_ms, found.bound, found.distance) == (10.0, None, None, None)


def test_a_damaged_journal_costs_only_the_floor(tmp_path):
    result = saved(tmp_path / "a", 10.0, {WINNER: SURVEY})
    (tmp_path / "a" / JOURNAL).write_text("not a database" * 100)
    found = row_of_run("a", tmp_path / "a", result)
    assert (found.status, found.floor_ms) == ("improved", None)


def test_every_view_has_the_floor_and_ranks_by_distance(tmp_path):
    given = {"near": (6.0, {WINNER: SURVEY}), "none": (1.0, {}), "far": (40.0, {WINNER: SURVEY})}
    rows = [row(tmp_path / name, *each) for name, each in given.items()]
    results = tally(rows, list(given), Settings(), None, Environment("cpu", "a CPU", "2.13.0"))
    write_results(tmp_path, results)
    write_suite_page(tmp_path, results)

    assert read_results(tmp_path) == results
    assert [x["distance"] for x in json.loads((tmp_path / "results.json").read_text())["problems"]] == [
        1.5,
        None,
        10.0,
    ]
    problems, _, ranked = (tmp_path / "results.md").read_text().partition("## Furthest")
    assert "| 4.00 ms | operations | 1.50x |" in problems
    assert "| none | improved | 1.00 ms | - | - | - | - | - | - |" in problems
    assert ranked.partition("\n\n## ")[0].splitlines()[-2:] == [
        "| far | 40.0 ms | 4.00 ms | operations | 10.00x |",
        "| near | 6.00 ms | 4.00 ms | operations | 1.50x |",
    ]
    assert (tmp_path / "report.html").read_text().count("10.00x") == 2
