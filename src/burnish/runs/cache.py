"""The user's cache, which outlives Runs. Losing it costs only time."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from burnish.core.problem import Environment


def cache_folder(kind: str, environment: Environment) -> Path:
    name = repr((environment.device_name, environment.torch, environment.triton))
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "burnish", kind)
    return root / hashlib.sha256(name.encode()).hexdigest()[:16]


def store(path: Path, text: str) -> None:
    """Whole or not at all, whoever else writes it."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", errors="replace", dir=path.parent, suffix=".draft", delete=False
        ) as draft:
            draft.write(text)
        os.replace(draft.name, path)
