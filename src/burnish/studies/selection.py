"""Which problem files make up a suite, and which of them to run."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from burnish.core.errors import UsageError


def find_problems(folder: Path) -> list[Path]:
    """In natural order: `2_b.py` comes before `10_a.py`."""
    try:
        paths = [path for path in folder.iterdir() if is_source(path)]
    except NotADirectoryError:
        raise UsageError(f"{folder} is not a folder. For one Problem, use `burnish optimize`.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    if not paths:
        raise UsageError(f"{folder} has no *.py file. Give the folder that holds the problem files.")
    return sorted(paths, key=lambda path: (_natural(path.stem), path.stem))


def select(problems: Sequence[Path], only: Sequence[str] | None, flag: str = "--only") -> list[Path]:
    """The problems that `only` names by stem or by leading number, in its order."""
    if only is None:
        return list(problems)
    if not only:
        raise UsageError(f"{flag} names no problem. Give stems or leading numbers, as in {flag} 4,9.")
    return list(dict.fromkeys(path for name in only for path in _matches(problems, name, flag)))


def is_source(path: Path) -> bool:
    # Editors and macOS leave hidden copies beside a file.
    hidden = path.name.startswith(".") or path.name == "__init__.py"
    return path.suffix == ".py" and not hidden and not path.is_dir()


def _natural(stem: str) -> list[int | str]:
    parts = re.split(r"([0-9]+)", stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _matches(problems: Sequence[Path], name: str, flag: str) -> list[Path]:
    found = [path for path in problems if name in (path.stem, path.name)]
    if not found and name.isdecimal():
        found = [path for path in problems if _natural(path.stem)[:2] == ["", int(name)]]
    if not found:
        near = difflib.get_close_matches(name, [path.stem for path in problems], n=1)
        advice = f"Did you mean {near[0]}?" if near else "Give a file's stem or its leading number."
        raise UsageError(f"{flag} {name} matches no problem in {problems[0].parent}. {advice}")
    return found
