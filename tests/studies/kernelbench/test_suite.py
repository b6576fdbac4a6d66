import pytest

from burnish.core.errors import UsageError
from burnish.core.problem import Problem
from burnish.studies.kernelbench.reading import read_sample
from burnish.studies.kernelbench.suite import read_suite, select_tasks


def name(level, problem, sample=0):
    return f"run/level_{level}_problem_{problem}_sample_{sample}_kernel.py"


def touch(root, *names):
    for path in (root / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def test_samples_find_their_problems_by_number_or_by_stem(tmp_path):
    touch(tmp_path, *(f"level1/{stem}.py" for stem in ("1_a", "02_b", "3_c", "3_d", "4D_e", "5_f")))
    touch(tmp_path, name(1, 1, 10), name(1, 1, 2), name(1, 2), name(1, 3), name(1, 9), name(2, 1))
    touch(tmp_path, "run/3_d.py", "run/4D_e.PY", "run/notes.py", "run/._x.py", "run/config.yaml")
    suite = read_suite(tmp_path / "level1", tmp_path / "run")
    found = {task.id: sorted(task.samples) for task in suite.tasks}
    assert found == {"1": [2, 10], "2": [0], "3_c": [], "3_d": [0], "4D_e": [0], "5": []}
    twins, absent, other_level, stray = suite.ignored.values()
    assert "3_c.py and" in twins and "no level 1 problem 9" in absent
    assert other_level.endswith("no level 2.") and "A sample is named" in stray


def test_levels_without_a_sample_are_left_out_and_only_may_name_a_level(tmp_path):
    touch(tmp_path, "kb/level1/1_a.py", "kb/level2/1_b.py", "kb/level3/1_c.py", name(1, 1), name(2, 1))
    tasks = read_suite(tmp_path / "kb", tmp_path / "run").tasks
    assert [task.key for task in select_tasks(tasks, ["1"])] == [(1, "1_a"), (2, "1_b")]
    assert [task.key for task in select_tasks(tasks, ["level2/1", "1_a"])] == [(2, "1_b"), (1, "1_a")]
    with pytest.raises(UsageError, match="names no level that has samples"):
        select_tasks(tasks, ["level3/1"])


@pytest.mark.parametrize(("folder", "level"), [("level3-pike", 3), ("mine", 3)])
def test_a_folders_level_comes_from_its_name_or_else_from_the_samples(tmp_path, folder, level):
    touch(tmp_path, f"{folder}/1_a.py", name(3, 1))
    assert [task.level for task in read_suite(tmp_path / folder, tmp_path / "run").tasks] == [level]


@pytest.mark.parametrize(
    ("files", "folder", "programs", "message"),
    [
        ([], "level1", "run", "Cannot read --programs"),
        (["run/config.yaml"], "level1", "run", r"has no \*.py file"),
        ([], "level1", "level1", "is the folder of the problems"),
        ([name(1, 1)], "absent", "run", "Cannot read the folder"),
        ([name(2, 1)], "level1", "run", "No file in .* matches a problem.* no level 2"),
        ([name(1, 1), "run/1_a.py"], "level1", "run", "are both sample 0 of 1_a"),
        ([name(1, 1), name(2, 1), "mine/1_a.py"], "mine", "run", "samples are of levels 1, 2"),
    ],
)
def test_folders_that_do_not_fit_are_refused(tmp_path, files, folder, programs, message):
    touch(tmp_path, "level1/1_a.py", *files)
    with pytest.raises(UsageError, match=message):
        read_suite(tmp_path / folder, tmp_path / programs)


def test_a_sample_may_lean_on_the_problems_globals_as_it_does_in_kernelbench(tmp_path):
    problem, path = Problem("p", "import math\nwidth = 4\nscale = 1\n"), tmp_path / "sample.py"
    path.write_text("from __future__ import annotations\nscale = 3\nf = lambda: scale * math.sqrt(width)\n")
    program, borrowed = read_sample(path, problem)
    exec(program.source, names := {})
    assert (borrowed, names["f"]()) == (("math", "width"), 6)

    path.write_text("def f(width):\n    return len(width)\n")
    program, borrowed = read_sample(path, problem)
    assert (program.source, borrowed) == (path.read_text(), ())
