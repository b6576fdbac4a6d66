"""`benchmarks/recheck.py`, on a folder with no journals, as one that has been moved."""

import dataclasses
import json

import pytest

from benchmarks import recheck
from burnish.core.errors import SetupError
from burnish.core.problem import Environment, Problem
from burnish.core.result import Result
from burnish.core.settings import JudgeSettings, Settings
from burnish.core.verdict import Baseline, Ratio, Verdict
from burnish.runs import strict_json
from burnish.studies.folder import write_results
from burnish.studies.results import Row, tally

CPU = Environment("cpu", "a CPU", "2.13.0")
PROBLEM = """
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)

    def forward(self, x):
        return self.linear(x) * {scale}


def get_inputs():
    return [torch.randn(4, 16)]
"""
SAME = "class ModelNew(Model):\n    pass\n"
FALLS_BACK = "class ModelNew(Model):\n    reference_calls = 1\n"
WRONG = "class ModelNew(Model):\n    def forward(self, x):\n        return -super().forward(x)\n"


def moved_bench(root, **programs):
    """Each is `(source, origin, scale)`."""
    suite, out, rows = root / "suite", root / "out", [Row("broken", "error", "It has no Model.")]
    suite.mkdir()
    for name, (source, origin, scale) in programs.items():
        (suite / f"{name}.py").write_text(reference := PROBLEM.format(scale=scale))
        verdict, speedup = Verdict("correct", "", time_ms=3.0), {"tuned": Ratio(8.0, 7.0, 9.0)}
        result = Result(name, "improved", "", speedup, origin=origin, seed=7, verdict=verdict)
        (out / name).mkdir(parents=True)
        (out / name / "model.py").write_text(f"{reference}\n\n{source}")
        (out / name / "result.json").write_text(strict_json.dumps(result))
        rows.append(Row.of(name, result).with_floor(1.5, "bytes"))
    settings = Settings(judge=JudgeSettings(precision="fp16", atol=1e-3))
    write_results(out, tally(rows, list(programs), settings, None, CPU))
    return suite, out


def test_only_a_fast_path_that_ran_and_is_right_passes(tmp_path):
    suite, out = moved_bench(
        tmp_path,
        fast=(SAME, "rules", 1),
        blind=(SAME, "rules", 1e-4),
        guarded=(FALLS_BACK, "rules", 1),
        unchanged=(SAME, "reference", 1),
        wrong=(WRONG, "rules", 1),
    )
    assert recheck.main([str(suite), str(out)]) == 0
    table = (out / "recheck.md").read_text()
    cells = {line.split(" | ")[0][2:]: line.split(" | ")[5] for line in table.splitlines() if " | " in line}
    assert {name: cells[name] for name in cells.keys() - {"problem", "---"}} == {
        "broken": "-",
        "fast": "pass",
        "blind": "pass (so would zeros)",
        "guarded": "reference",
        "unchanged": "reference",
        "wrong": "fail",
        "geomean": "2 of 6 pass",
    }
    assert "- wrong, pike (fail): The Program is wrong" in table


@dataclasses.dataclass
class Judge:
    """Stands for the Machine and the judge."""

    asked: list[tuple[Problem, JudgeSettings, bool]] = dataclasses.field(default_factory=list)
    autotuned: str = "1.2 ms"
    error: Exception | None = None
    environment, width = CPU, 1

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def verdicts_for(self, machine, problem, settings, programs, final):
        self.asked.append((problem, settings, final))
        if self.error:
            raise self.error
        members = {"CUDA graph": "The Program failed.", "frozen Inductor max-autotune": self.autotuned}
        speedup = {"tuned": Ratio(3.0, 2.9, 3.1), "autotune": Ratio(2.0, 1.9, 2.1)}
        return [
            Verdict("correct", "", speedup=speedup, baselines={"autotune": Baseline("", 1, None, members)})
        ]


@pytest.fixture
def judge(monkeypatch):
    judge = Judge()
    monkeypatch.setattr(recheck, "Machine", lambda device: judge)
    monkeypatch.setattr(recheck, "verdicts_for", judge.verdicts_for)
    return judge


@pytest.fixture
def run(judge, tmp_path):
    folders = moved_bench(tmp_path, **dict.fromkeys(["1_a", "2_b"], (SAME, "rules", 1)))

    def run(*flags, code=0):
        judge.asked.clear()
        assert recheck.main([*map(str, folders), *flags]) == code
        return [(problem.name, settings.protocol) for problem, settings, _ in judge.asked]

    return run


def test_the_race_has_the_runs_own_terms_and_both_baselines(run, judge, tmp_path):
    assert run("--autotune", "2") == [("2_b", "contract"), ("1_a", "pike"), ("2_b", "pike")]
    (problem, race, final), (_, pike, _) = judge.asked[:2]
    assert (problem.seed, race.precision, race.atol, final) == (7, "fp16", 1e-3, True)
    assert (race.baselines, pike.atol) == (("eager", "tuned", "autotune"), None)
    row = "| 2_b | 3.00 ms | 8.00x | 1.50 ms (bytes) | 2.00x | pass |"
    row += " 3.00x (2.90 to 3.10) | 2.00x (1.90 to 2.10) |"
    table = (tmp_path / "out" / "recheck.md").read_text()
    assert row in table and "2_b, autotune: the baselines went without CUDA graph." in table
    assert json.loads((tmp_path / "out" / "recheck.json").read_text())["geomeans"] == pytest.approx(
        {"over_tuned": 4, "distance": 2, "raced_over_tuned": 3, "raced_over_autotune": 2}
    )


def test_again_it_does_only_what_is_left_or_has_changed(run, tmp_path):
    assert run("--autotune", "1", "--part", "autotune") == [("1_a", "contract")]
    assert run("--autotune", "1,2", "--part", "pike") == [("1_a", "pike"), ("2_b", "pike")]
    assert run("--autotune", "1") == []
    (tmp_path / "out" / "1_a" / "model.py").write_text(WRONG)
    assert run("--autotune", "1") == [("1_a", "contract"), ("1_a", "pike")]


def test_an_error_is_no_failure_and_is_tried_again(run, judge, tmp_path):
    judge.error = SetupError("No room.")
    assert len(run(code=3)) == 2
    assert "| error |" in (tmp_path / "out" / "recheck.md").read_text()
    judge.error = None
    assert len(run()) == 2


def test_a_race_in_which_max_autotune_failed_gives_no_ratio(run, judge, tmp_path):
    judge.autotuned = "The Program failed: no compiler."
    run("--autotune", "1", "--part", "autotune")
    table = (tmp_path / "out" / "recheck.md").read_text()
    assert "3.00x" not in table and "no member in max-autotune mode counted" in table


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--autotune", "9"], "--autotune 9 matches no problem"), (["--part", "autotune"], "Name them")],
)
def test_bad_names_are_refused_before_any_work(run, capsys, flags, words):
    assert run(*flags, code=2) == []
    assert words in capsys.readouterr().err
