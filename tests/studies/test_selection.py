import pytest

from burnish.core.errors import UsageError
from burnish.studies.selection import find_problems, select


@pytest.fixture
def problems(tmp_path):
    names = ["10_b.py", "1_a.py", "02_c.py", "Net10.py", "net9.py", "._1_a.py", "__init__.py", "notes.txt"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "folder.py").mkdir()
    return find_problems(tmp_path)


def stems(paths):
    return [path.stem for path in paths]


def test_problems_come_in_natural_order(problems):
    assert stems(select(problems, None)) == ["1_a", "02_c", "10_b", "net9", "Net10"]


def test_only_keeps_the_order_given_and_names_each_problem_once(problems):
    assert stems(select(problems, ["net9.py", "2", "1", "1_a"])) == ["net9", "02_c", "1_a"]


@pytest.mark.parametrize(
    ("only", "message"),
    [
        (["1", "9"], "--only 9 matches no problem"),
        (["net10"], "Did you mean Net10"),
        ([], "names no problem"),
    ],
)
def test_a_name_that_matches_nothing_is_refused(problems, only, message):
    with pytest.raises(UsageError, match=message):
        select(problems, only)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "No such file"), ("one.py", "not a folder"), ("empty", r"no \*\.py file")],
)
def test_a_folder_without_problems_is_refused(tmp_path, name, message):
    (tmp_path / "one.py").touch()
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match=message):
        find_problems(tmp_path / name)
