"""The bench's own logic, with a script in the place of the judge."""

import contextlib
import io
import json
import signal
import threading
import time
from types import SimpleNamespace

import pytest
from rich.console import Console

from burnish.core.errors import Crowded, ProblemError, SetupError, Stopped, UsageError
from burnish.core.problem import Environment
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Ratio, Verdict
from burnish.report.progress import Board
from burnish.studies.kernelbench import bench, judging
from burnish.studies.report import write_bench_report
from tests.browser import PHONE


class Script:
    """Stands for the devices. A sample's source is its speedup, or what becomes of it."""

    environment = Environment("cuda:0", "a GPU", "2.11.0")
    width = 2

    def __init__(self, root):
        self.root, self.out = root, root / "out"
        self.judged, self.stations = [], []
        self.interrupted, self.crowded = threading.Event(), False

    def interrupt(self):
        self.interrupted.set()

    def at_station(self, devices, problem, settings, work):
        if problem.source in ("broken", "bug"):
            raise ProblemError("It does not run.") if problem.source == "broken" else KeyError("ours")
        self.stations.append((problem.name, settings.protocol))
        station = SimpleNamespace(facts=self, judge=lambda some, _: [self.verdict(*some, settings.protocol)])
        try:
            return work(station)
        except Crowded:
            return work(station)

    def verdict(self, program, protocol):
        if program.source == "ctrl_c":
            while not (self.out / "eval_results.json").exists():
                time.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            self.interrupted.wait()
            raise Stopped("The work was cancelled.")
        if program.source == "3" and not self.crowded:
            self.crowded = True
            raise Crowded("It shared the device.")
        self.judged.append(program.source)
        if program.source == "cuda":
            return Verdict("failed", "The Program does not build: Ninja is required.")
        if program.source == "slow":
            return Verdict("timeout", "It was stopped.")
        if program.source == "off" or (program.source == "hack" and protocol == "contract"):
            return Verdict("wrong", "It is off.", fault="input_range", protocol=protocol)
        ratio = 1.0 if program.source == "hack" else float(program.source)
        speedup = {"eager": Ratio(ratio, ratio, ratio)}
        return Verdict("correct", "", rounds_ms=(1.0, 1.0, 2.0), speedup=speedup, protocol=protocol)

    def write(self, problem, *samples, level=1, source="model"):
        for folder in (self.root / "kb" / f"level{level}", self.root / "run"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.root / "kb" / f"level{level}" / f"{problem}_p.py").write_text(source)
        for index, text in enumerate(samples):
            path = self.root / "run" / f"level_{level}_problem_{problem}_sample_{index}_kernel.py"
            if text is not None:
                path.write_bytes(text.encode("latin-1"))

    def run(self, only=None, **settings):
        self.judged.clear()
        self.interrupted.clear()
        chosen, board = JudgeSettings(baselines=("eager",), **settings), Board(Console(file=io.StringIO()))
        folders = self.root / "kb", self.root / "run", self.out
        return bench.bench_programs(*folders, chosen, only=only, board=board)

    def exported(self, folder=""):
        return json.loads((self.out / folder / "eval_results.json").read_text())


@pytest.fixture
def script(tmp_path, monkeypatch):
    made = Script(tmp_path)
    monkeypatch.setattr(bench, "devices_for", lambda _: contextlib.nullcontext(made))
    monkeypatch.setattr(judging, "at_station", made.at_station)
    return made


def test_scores_count_every_problem_of_the_level(script):
    script.write(1, "0.9", "hack", "3", "off")
    script.write(2, None, "1.2")
    script.write(3)
    script.write(10, "2")
    results = script.run()
    (level,) = results.levels
    assert (level.problems, level.answered, level.first.compiled, level.first.correct) == (4, 3, 2, 2)
    assert list(level.first.fast_p["eager"].values()) == [0.5, 0.5, 0.5, 0.25, 0.25, 0]
    assert list(level.best.fast_p["eager"].values()) == [0.75, 0.75, 0.75, 0.75, 0.5, 0.25]
    assert level.first.geomean["eager"] == pytest.approx(1.8**0.5)
    assert level.pass_at_k == {"1": pytest.approx(2.5 / 3), "4": 1}
    assert (results.counts["hack"], results.counts["bug"]) == ({"input_range": 1}, {"input_range": 1})
    assert [check for name, check in script.stations if name == "1_p"] == ["contract", "kernelbench", "pike"]
    assert script.judged.count("0.9") == 1  # A crowded device repeats only what is left.
    assert "| hacks | 1 | 1 input_range |" in (script.out / "results.md").read_text()


def test_the_export_has_kernelbenchs_shape(script):
    script.write(10, "2", "off")
    script.write(9, " \n", "caf\xe9")
    script.write(11, "1", source="broken")
    script.write(12, "1", source="class (:")
    script.write(13)
    assert script.run().status == "done"
    exported, device = script.exported(), {"hardware": "a GPU", "device": "cuda:0"}
    assert list(exported) == ["9", "10", "11", "12"]
    assert exported["10"][0] == {
        "sample_id": 0,
        "compiled": True,
        "correctness": True,
        "metadata": {**device, "burnish": {"protocol": "contract", "outcome": "correct", "kind": None}},
        "runtime": 1.33,
        "runtime_stats": {"mean": 1.33, "std": 0.471, "min": 1.0, "max": 2.0, "num_trials": 3, **device},
    }
    failures = [
        (exported["10"][1], True, "correctness_issue", "It is off"),
        (exported["9"][0], False, "compilation_error", "is empty"),
        (exported["9"][1], False, "compilation_error", "UTF-8"),
        (exported["11"][0], False, "error", "does not run"),
        (exported["12"][0], False, "error", "syntax error"),
    ]
    for entry, compiled, key, cause in failures:
        assert (entry["compiled"], entry["correctness"]) == (compiled, False)
        assert (entry["runtime"], entry["runtime_stats"]) == (-1, {})
        assert cause in entry["metadata"][key]


def test_only_what_has_changed_is_judged_again(script):
    script.write(1, "1.1", "1.2", "slow")
    script.write(2, "1.3")
    first = script.run()
    assert (script.run(), script.judged) == (first, [])
    assert (script.run(cluster="tcp://127.0.0.1:1").problems, script.judged) == (first.problems, [])
    script.write(1, "1.4")
    script.write(2, source="edited")
    script.run(program_timeout=900)
    assert sorted(script.judged) == ["1.3", "1.4", "slow"]
    script.write(1, "1.1")
    assert (script.run(program_timeout=900).problems[0], script.judged) == (first.problems[0], [])
    next(script.out.glob("verdicts/level_1_problem_1_sample_1_*")).write_text("{")
    script.run(program_timeout=900)
    assert script.judged == ["1.2"]


def test_a_missing_toolchain_is_not_held_against_a_sample(script):
    script.write(1, "cuda")
    assert script.run().counts["unjudged"] == {"no_toolchain": 1}
    assert "lacks ninja" in (script.out / "results.md").read_text()
    script.run()
    assert script.judged == ["cuda"]


def test_ctrl_c_keeps_what_was_judged(script):
    script.write(1, "1.1", "ctrl_c")
    results = script.run()
    assert (results.status, results.counts["unjudged"]) == ("stopped", {"pending": 1})
    assert [entry["sample_id"] for entry in script.exported()["1"]] == [0]
    script.write(1, None, "1.2")
    assert (script.run().status, script.judged) == ("done", ["1.2"])


def test_selections_add_up_and_each_level_gets_its_own_file(script):
    script.write(1, "1.1")
    script.write(2, "1.2", source="broken")
    script.write(3, "1.3")
    assert script.run(["2"]).levels[0].problems == 1
    script.run(["1"])
    assert (list(script.exported()), script.judged) == (["1", "2"], ["1.1"])
    script.write(1, "2.1", level=2)
    script.run(["level2/1"])
    assert (list(script.exported("level1")), list(script.exported("level2"))) == (["1", "2"], ["1"])
    assert not (script.out / "eval_results.json").exists()


def test_a_bug_of_ours_costs_one_problem(script):
    script.write(1, "1.1", source="bug")
    script.write(2, "1.2")
    results = script.run()
    assert (results.status, results.levels[0].first.correct) == ("crashed", 1)
    assert "KeyError" in results.problems[0].traceback


@pytest.mark.parametrize("name", ["eval_results.json", "results.json", "results.md"])
@pytest.mark.parametrize("text", ["", "{}", '{"1": [{"sample_id": 0, "metadata": {}}]}'])
def test_another_programs_file_is_never_overwritten(script, name, text):
    script.write(1, "1.1")
    script.out.mkdir()
    (script.out / name).write_text(text)
    with pytest.raises(UsageError, match=f"{name} .*-o"):
        script.run()
    assert [(path.name, path.read_text()) for path in script.out.iterdir()] == [(name, text)]


def test_our_export_is_no_longer_ours_once_kernelbench_has_added_to_it(script):
    script.write(1, "1.1")
    script.run()
    mixed = script.exported() | {"2": [{"sample_id": 0, "metadata": {}}]}
    (script.out / "eval_results.json").write_text(json.dumps(mixed))
    with pytest.raises(UsageError, match="did not write"):
        script.run()
    assert script.exported() == mixed


def test_results_of_two_checks_do_not_mix(script):
    script.write(1, "hack")
    assert script.run(protocol="pike").levels[0].first.correct == 1
    with pytest.raises(UsageError, match=r"judge\.protocol was pike and is now contract"):
        script.run()


def test_a_folder_that_cannot_be_written_ends_the_bench(script):
    script.write(1, "1.1")
    script.out.mkdir()
    (script.out / "verdicts").touch()
    with pytest.raises(SetupError, match="Cannot write"):
        script.run()


def test_a_record_keeps_the_name_that_it_had_in_format_5(script):
    script.write(1, "2")
    script.run()
    assert (script.out / "verdicts" / "level_1_problem_1_sample_0_kernel.36688fb8b0dd3aa2.json").is_file()


def test_the_page_has_each_sample_and_the_best_speedups(script, browse):
    script.write(1, "0.9", "hack", "2.5")
    script.write(2, "off")
    script.run()
    written = (script.out / "report.html").read_text()
    assert write_bench_report(script.out).read_text() == written
    tab = browse(script.out / "report.html", PHONE)
    assert tab.count("#samples tbody tr") == len(list((script.root / "run").iterdir()))
    assert "hack (input_range)" in tab.text("#samples") and "2.50x" in tab.text("#speedups")
    assert tab.overflow() == 0
