"""The user's cache of measured Region choices."""

import contextlib
import json
from collections.abc import Sequence

from burnish.core.plain import to_plain
from burnish.core.problem import Environment
from burnish.core.region import Region, Trial
from burnish.runs.cache import cache_folder, store


class Choices:
    """Which candidate won for each Region on one kind of GPU, with one torch and one Triton."""

    def __init__(self, environment: Environment, persistent: bool) -> None:
        self._folder = cache_folder("regions", environment) if persistent else None
        self._known: dict[str, int] = {}

    def get(self, region: Region) -> int | None:
        if len(region.candidates) == 1:
            return 0
        if region.fingerprint not in self._known and self._folder:
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                stored = json.loads((self._folder / f"{region.fingerprint}.json").read_bytes())
                self._known[region.fingerprint] = region.candidates.index(stored["choice"])
        return self._known.get(region.fingerprint)

    def record(self, region: Region, trials: Sequence[Trial]) -> None:
        """Where no candidate has a time, the first stands for this Run, and the Program's Verdict decides."""
        timed = [(trial.time_ms, index) for index, trial in enumerate(trials) if trial.time_ms is not None]
        self._known[region.fingerprint] = choice = min(timed, default=(0, 0))[1]
        if timed and self._folder:
            entry = {
                "choice": region.candidates[choice],
                "region": to_plain(region),
                "trials": to_plain(list(trials)),
            }
            store(self._folder / f"{region.fingerprint}.json", json.dumps(entry))
