"""The bench's own logic, on real Run folders, with a script in the place of the search."""

import io
import json
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from burnish.api.config import settings_from
from burnish.core.errors import LlmRefused, ProblemError, SetupError, UsageError
from burnish.core.problem import Environment, Problem
from burnish.core.query import Query
from burnish.core.result import FORMAT, Progress, Result
from burnish.core.verdict import Ratio
from burnish.report.progress import Board
from burnish.runs.run import Run
from burnish.studies import bench as bench_module
from burnish.studies.folder import holding
from tests.studies.scripted import Devices


class Script(Devices):
    """Stands for the Machine and the search. A problem's source is its speedup, or how it fails."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.budgets = {}
        self.presses_ctrl_c_in = None

    def optimize(self, path, out, settings, *, additions, machine, progress):
        self.calls.append(f"optimize {path.stem}")
        if path.read_text() == "broken":
            raise ProblemError("It has no | Model.")
        if path.read_text() == "bug":
            raise KeyError("ours")
        with Run.create(out, Problem(path.stem, path.read_text()), settings) as run:
            return self.search(run, additions, progress)

    def resume(self, folder, overrides, *, additions, machine, progress):
        self.calls.append(f"resume {folder.name}")
        with Run.open(folder) as run:
            run.journal.set_settings(settings_from(overrides, run.journal.settings))
            return self.search(run, additions, progress)

    def search(self, run, additions, progress):
        additions.read(run.journal.problem).store(run.journal)
        name, ratio = run.journal.problem.name, float(run.journal.problem.source)
        if run.journal.settings.llm.key_env == "REFUSED":
            raise LlmRefused("It wants a key.")
        self.budgets[name] = run.journal.settings.budget
        progress(Progress("rules"))
        result = Result(name, "improved", "", {"eager": Ratio(ratio, ratio, ratio)}, origin="rules")
        if name == self.presses_ctrl_c_in:
            self.press_ctrl_c()
            result = Result(name, "stopped", "Interrupted.")
        run.save(result, "")
        return result


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(bench_module, "devices_for", lambda settings: script)
    monkeypatch.setattr(bench_module, "optimize", script.optimize)
    monkeypatch.setattr(bench_module, "resume", script.resume)
    return script


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    folder.mkdir()
    for name, source in {"1_a": "4", "2_b": "2", "10_c": "broken"}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def bench(script, suite, out):
    def run(*, to=out, only=None, hints=(), max_total_cost=None, **sections):
        script.calls.clear()
        board = Board(Console(file=io.StringIO()))
        settings = settings_from(sections)
        return bench_module.bench(
            suite, to, settings, only=only, hints=hints, max_total_cost=max_total_cost, board=board
        )

    return run


def statuses(results):
    return {row.problem: row.status for row in results.problems}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_broken_problem_is_a_row_and_counts_as_one(bench, out):
    results = bench()
    assert results.status == "done"
    assert list(statuses(results).items()) == [("1_a", "improved"), ("2_b", "improved"), ("10_c", "error")]
    stored = json.loads((out / "results.json").read_text())
    assert stored["scores"]["eager"]["geomean"] == pytest.approx(2.0)
    assert stored["scores"]["eager"]["failures"] == 1
    assert stored["problems"][0]["speedup"] == {"eager": {"ratio": 4.0, "low": 4.0, "high": 4.0}}
    table = (out / "results.md").read_text()
    assert "| 1_a | improved | - | 4.00x (4.00 to 4.00) |" in table
    assert r"10_c (error): It has no \| Model." in table


def test_a_bug_of_ours_keeps_its_traceback_and_spares_the_other_problems(bench, suite):
    (suite / "1_a.py").write_text("bug")
    results = bench()
    assert (results.status, statuses(results)["2_b"]) == ("crashed", "improved")
    assert "KeyError: 'ours'" in results.problems[0].traceback


def test_the_same_command_keeps_what_is_finished_and_retries_errors(bench, script, suite, out):
    bench()
    (suite / "10_c.py").write_text("1.5")
    (out / "log.txt").touch()
    assert set(statuses(bench()).values()) == {"improved"}
    assert script.calls == ["optimize 10_c"]


def test_parts_add_up_to_one_table(bench, script):
    assert list(statuses(bench(only=["10", "2"]))) == ["2_b", "10_c"]
    assert script.calls == ["optimize 10_c", "optimize 2_b"]
    assert statuses(bench(only=["1"])) == {"1_a": "improved", "2_b": "improved", "10_c": "error"}
    assert script.calls == ["optimize 1_a"]


def test_runs_copied_from_another_folder_count(bench, script, tmp_path, out):
    bench(only=["2"], to=tmp_path / "other")
    shutil.copytree(tmp_path / "other" / "2_b", out / "2_b")
    assert list(statuses(bench(only=["1"]))) == ["1_a", "2_b"]


def test_ctrl_c_stops_the_run_in_flight_and_starts_no_other(bench, script, out):
    script.presses_ctrl_c_in = "2_b"
    results = bench()
    assert statuses(results) == {"1_a": "improved", "2_b": "stopped", "10_c": "pending"}
    assert results.status == json.loads((out / "results.json").read_text())["status"] == "stopped"

    script.presses_ctrl_c_in = None
    assert bench().status == "done"
    assert script.calls == ["resume 2_b", "optimize 10_c"]


def test_a_run_killed_before_its_first_result_is_resumed(bench, script, out):
    bench(only=["1"])
    (out / "1_a" / "result.json").unlink()
    assert statuses(bench(only=["1"])) == {"1_a": "improved"}
    assert script.calls == ["resume 1_a"]


def test_a_larger_budget_reopens_finished_runs(bench, script):
    bench(only=["1"], budget={"max_queries": 5, "max_time": 9})
    bench(only=["1"], budget={"max_queries": 8})
    assert script.calls == ["resume 1_a"]
    assert (script.budgets["1_a"].max_queries, script.budgets["1_a"].max_time) == (8, None)


def test_the_total_cost_counts_what_other_runs_in_the_folder_may_have_spent(bench, script, out):
    bench(only=["1", "10"], max_total_cost=10)
    assert script.budgets["1_a"].max_cost == 5
    with Run.open(out / "1_a") as run:
        run.journal.record_call(Query("q", "fixer", ""), "some:model", reserved_usd=3.0)
    bench(only=["2"], max_total_cost=10)
    assert script.budgets["2_b"].max_cost == 7


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"judge": {"precision": "fp16"}}, "judge.precision was native and is now fp16"),
        ({"search": {"rules": False}}, "search.rules was true and is now false"),
        ({"budget": {"max_queries": 1}}, "budget.max_queries was 300 and is now 1"),
    ],
)
def test_other_settings_are_refused_with_nothing_overwritten(bench, out, sections, message):
    bench()
    before = contents(out)
    with pytest.raises(UsageError, match=message):
        bench(**sections)
    assert contents(out) == before


def test_the_same_settings_in_other_words_are_accepted(bench):
    bench()
    assert bench(judge={"device": "cpu", "baselines": ["tuned", "compile"]}).status == "done"


def test_the_cache_may_be_turned_off_between_sittings(bench, out):
    bench(only=["1"], budget={"max_queries": 5})
    bench(only=["1"], search={"cache": False})
    with Run.open(out / "1_a") as run:
        assert not run.journal.settings.search.cache


def test_a_bench_of_format_1_goes_on(bench, script, suite, out):
    tests = Path(__file__).parents[1]
    shutil.copytree(tests / "studies" / "stored" / "format-1", out)
    before = json.loads((out / "results.json").read_text())
    kept = before["problems"][1]
    with Run.open(shutil.copytree(tests / "runs" / "stored" / "format-1-real", out / kept["problem"])) as run:
        (suite / f"{kept['problem']}.py").write_text(run.journal.problem.source)
    (suite / "broken.py").write_text("broken")

    bench(only=["1", kept["problem"]], **before["settings"])
    assert script.calls == ["optimize 1_a"]
    after = json.loads((out / "results.json").read_text())
    rows = {row["problem"]: row for row in after["problems"]}
    assert (before["format"], after["format"], rows["broken"]["status"]) == (1, FORMAT, "error")
    eager = kept["baselines"]["eager"]["peak_memory_bytes"]
    added = {"contributions": [], "eager_peak_memory_bytes": eager}
    assert rows[kept["problem"]] == kept | added | dict.fromkeys(("floor_ms", "bound", "distance"))


def test_another_kind_of_device_is_refused(bench, script):
    bench()
    script.environment = Environment("cuda:0", "a GPU", "2.13.0")
    with pytest.raises(UsageError, match="device was cpu and is now cuda"):
        bench()


def test_a_changed_problem_is_refused_even_if_it_is_not_selected(bench, suite):
    bench()
    (suite / "1_a.py").write_text("40")
    with pytest.raises(UsageError, match=r"1_a\.py has changed"):
        bench(only=["2"])


def test_a_run_of_another_suite_is_refused(bench, suite):
    bench()
    (suite / "1_a.py").unlink()
    with pytest.raises(UsageError, match="the Run 1_a has no problem file"):
        bench()


@pytest.mark.parametrize("name", ["notes.txt", "results.json", "results.md", "1_a", "2_b/model.py"])
def test_foreign_content_is_left_alone(bench, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    with pytest.raises(UsageError, match="occupied"):
        bench()
    assert contents(out) == {out / name: b"{}"}


def test_a_second_bench_is_kept_out(bench, out):
    with holding(out), pytest.raises(UsageError, match="in use by another bench"):
        bench()


def test_a_new_hint_reopens_finished_runs_and_a_known_one_does_not(bench, script, out):
    with pytest.raises(UsageError, match="Only agents read a hint"):
        bench(hints=["Fuse."])
    assert not out.exists()
    for hint, calls in [("Fuse.", ["optimize 1_a"]), ("Fuse.", []), ("Tile.", ["resume 1_a"])]:
        bench(only=["1"], hints=[hint], llm={"spec": "files"})
        assert script.calls == calls


def test_the_scores_name_a_looser_protocol(bench, out):
    bench(judge={"protocol": "pike"})
    assert "the pike protocol" in (out / "results.md").read_text()


def test_a_missing_key_comes_before_any_folder(bench, out, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        bench(llm={"spec": "openai:gpt-5"})
    assert not out.exists()


def test_a_refused_key_stops_the_bench_and_another_goes_on(bench):
    with pytest.raises(LlmRefused):
        bench(only=["1"], llm={"key_env": "REFUSED"})
    assert statuses(bench(only=["1"], llm={"key_env": "GOOD"})) == {"1_a": "improved"}


def test_a_smaller_total_cost_is_refused(bench):
    bench(max_total_cost=10)
    with pytest.raises(UsageError, match="--max-total-cost 10"):
        bench(max_total_cost=1)
