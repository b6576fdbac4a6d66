"""The user's cache of agents' Programs that won a Region. The judge checks each again wherever it is used."""

import contextlib
from collections.abc import Iterable

from burnish.core.problem import Environment
from burnish.runs.cache import cache_folder, store


class Winners:
    """For one kind of device, one torch and Triton, and one precision."""

    def __init__(self, environment: Environment, precision: str, persistent: bool) -> None:
        self._folder = cache_folder("winners", environment) / precision if persistent else None

    def __bool__(self) -> bool:
        return bool(self._folder and any(self._folder.glob("*.py")))

    def among(self, fingerprints: Iterable[str]) -> dict[str, str]:
        """Sources by fingerprint."""
        if not self._folder:
            return {}
        found = {}
        for fingerprint in fingerprints:
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                source = (self._folder / f"{fingerprint}.py").read_text(encoding="utf-8")
                compile(source, fingerprint, "exec")
                found[fingerprint] = source
        return found

    def record(self, fingerprint: str, source: str) -> None:
        if self._folder:
            store(self._folder / f"{fingerprint}.py", source)
