"""The user's cache of measured Region choices, which outlives Runs. Losing it costs only time."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from burnish.core.plain import to_plain
from burnish.core.problem import Environment
from burnish.core.region import Region, Trial


class Choices:
    """Which candidate won for each Region on one kind of GPU, with one torch and one Triton."""

    def __init__(self, environment: Environment, persistent: bool) -> None:
        name = repr((environment.device_name, environment.torch, environment.triton))
        root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "burnish", "regions")
        self._folder = root / hashlib.sha256(name.encode()).hexdigest()[:16] if persistent else None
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
            with contextlib.suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(
                    "w", dir=self._folder, suffix=".draft", delete=False
                ) as draft:
                    json.dump(entry, draft)
                os.replace(draft.name, self._folder / f"{region.fingerprint}.json")
