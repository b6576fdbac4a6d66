"""The Runs that a command line names."""

from collections.abc import Sequence
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.runs.run import Run


def runs_in(folders: Sequence[Path]) -> list[Path]:
    """Each of `folders` is a Run, or holds Runs as a bench or a comparison does."""
    runs: dict[Path, Path] = {}
    for folder in folders:
        inside = (path for pattern in ("*", "*/seed-*/*") for path in folder.glob(pattern))
        found = [folder] if Run.exists(folder) else sorted(filter(Run.exists, inside))
        if not found:
            cause = "is no Run, and holds none" if folder.exists() else "does not exist"
            raise UsageError(f"{folder} {cause}. Give folders that `burnish optimize` or `bench` wrote.")
        runs |= {run.resolve(): run for run in found}
    return list(runs.values())
