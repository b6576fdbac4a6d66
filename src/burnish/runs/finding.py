"""The Runs that a command line names."""

from collections.abc import Sequence
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.runs.run import Run


def runs_in(folders: Sequence[Path]) -> list[Path]:
    """Each of `folders` is a Run, or holds Runs as a bench does."""
    runs: dict[Path, Path] = {}
    for folder in folders:
        found = [folder] if Run.exists(folder) else sorted(filter(Run.exists, folder.glob("*")))
        if not found:
            cause = "is no Run, and holds none" if folder.exists() else "does not exist"
            raise UsageError(f"{folder} {cause}. Give folders that `burnish optimize` or `bench` wrote.")
        runs |= {run.resolve(): run for run in found}
    return list(runs.values())
