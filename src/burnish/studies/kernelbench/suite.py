"""The problems of one level or of several, and the files of a run folder that answer them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.studies.selection import find_problems, is_source, select

_SAMPLE = re.compile(r"level_([0-9]+)_problem_([0-9]+)_sample_([0-9]+)_kernel\.py", re.IGNORECASE)
_LEVEL = re.compile(r"level[-_ ]?([0-9]+)", re.IGNORECASE)
_NAMES = "level_L_problem_P_sample_S_kernel.py, or as the problem's file"


@dataclass(frozen=True)
class Task:
    """One problem file."""

    path: Path
    level: int | None
    id: str
    """Its key in `eval_results.json`: the leading number, or the stem where that is no number of its own."""
    samples: dict[int, Path] = field(default_factory=dict, compare=False)

    @property
    def key(self) -> tuple[int | None, str]:
        return self.level, self.path.stem


@dataclass(frozen=True)
class Suite:
    tasks: tuple[Task, ...]
    """Of each level that has a sample."""
    ignored: dict[str, str]
    """Why each other Python file of the run folder is left out."""


def read_suite(folder: Path, programs: Path) -> Suite:
    files = _python_files(programs)
    levels = _levels(folder, files)
    if any(os.path.samefile(programs, home) for home in levels.values()):
        raise UsageError(f"--programs {programs} is the folder of the problems. Give that of the samples.")
    tasks = [task for level, home in levels.items() for task in _tasks(home, level)]
    by_name: dict[tuple[int | None, str] | str, list[Task]] = defaultdict(list)
    for task in tasks:
        by_name[task.path.stem].append(task)
        by_name[task.level, _number(task.path) or task.id].append(task)
    ignored = {}
    for file in files:
        found, sample, absent = by_name[file.stem], 0, f"A sample is named {_NAMES}."
        if named := _SAMPLE.fullmatch(file.name):
            level, problem, sample = map(int, named.groups())
            found = by_name[level, str(problem)]
            absent = f"{folder} has no level {level}" + f" problem {problem}" * (level in levels) + "."
        if len(found) != 1:
            ignored[file.name] = f"It fits {' and '.join(str(x.path) for x in found)}." if found else absent
        elif (twin := found[0].samples.setdefault(sample, file)) != file:
            raise UsageError(
                f"{twin.name} and {file.name} in {programs} are both sample {sample} of "
                f"{found[0].path.stem}. Rename or remove one."
            )
    answered = {task.level for task in tasks if task.samples}
    if not answered:
        name, why = next(iter(ignored.items()))
        raise UsageError(f"No file in {programs} matches a problem in {folder}. The first is {name}. {why}")
    return Suite(tuple(task for task in tasks if task.level in answered), ignored)


def select_tasks(tasks: Sequence[Task], only: Sequence[str] | None) -> list[Task]:
    """As `select`. A name holds in every level, unless it starts with one, as `level2/19` does."""
    by_path = {task.path: task for task in tasks}
    if not only:
        return [by_path[path] for path in select(list(by_path), only)]
    paths = []
    for name in only:
        prefix, _, rest = name.rpartition("/")
        level = _LEVEL.fullmatch(prefix)
        among = [task.path for task in tasks if not prefix or (level and task.level == int(level[1]))]
        if not among:
            raise UsageError(f"--only {name} names no level that has samples. Write it as in level1/19.")
        paths += select(among, [rest])
    return [by_path[path] for path in dict.fromkeys(paths)]


def _python_files(programs: Path) -> list[Path]:
    try:
        files = sorted(x for x in programs.iterdir() if is_source(x.with_suffix(x.suffix.lower())))
    except OSError as error:
        raise UsageError(
            f"Cannot read --programs {programs}: {error.strerror}. Give the folder of the samples."
        ) from None
    if not files:
        raise UsageError(f"--programs {programs} has no *.py file. A sample is named {_NAMES}.")
    return files


def _levels(folder: Path, files: Sequence[Path]) -> dict[int | None, Path]:
    for name in (Path(os.path.abspath(folder)).name, folder.resolve().name):
        if own := _LEVEL.match(name):
            return {int(own[1]): folder}
    below = [(int(x[1]), home) for home in folder.glob("*/") if (x := _LEVEL.fullmatch(home.name))]
    if below:
        return {level: home for level, home in sorted(below) if any(map(is_source, home.glob("*.py")))}
    find_problems(folder)  # A wrong path is the likelier mistake, so it is named first.
    named = sorted({int(x[1]) for file in files if (x := _SAMPLE.fullmatch(file.name))})
    if len(named) > 1:
        raise UsageError(
            f"The samples are of levels {', '.join(map(str, named))}, and the name of {folder} does not say "
            f"which it holds. Name it like level{named[0]}, or give the folder above the levels."
        )
    return {named[0] if named else None: folder}


def _tasks(home: Path, level: int | None) -> list[Task]:
    numbers = {path: _number(path) for path in find_problems(home)}
    uses = Counter(numbers.values())
    return [Task(path, level, x if x and uses[x] == 1 else path.stem) for path, x in numbers.items()]


def _number(path: Path) -> str | None:
    leading = re.match(r"[0-9]+(?=_|$)", path.stem)
    return str(int(leading[0])) if leading else None
