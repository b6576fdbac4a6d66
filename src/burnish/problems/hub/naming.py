"""The parts of `hf:NAME[@REVISION][#SUBMODULE]` and `timm:NAME`."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path

from burnish.core.errors import SetupError, UsageError

_LIBRARIES = {"hf": "transformers", "timm": "timm"}


@dataclass(frozen=True)
class HubName:
    hub: str
    name: str
    revision: str = ""
    submodule: str = ""

    @property
    def folder(self) -> Path | None:
        """As in the libraries themselves, a folder that exists wins over a name on the hub."""
        path = os.path.expanduser(self.name)
        is_path = os.path.exists(path) or self.name.startswith((".", "/", "~"))
        return Path(path).resolve() if is_path else None

    @property
    def short(self) -> str:
        name = self.folder.name if self.folder else self.name.rpartition("/")[2]
        return "-".join(filter(None, (name, self.submodule.rpartition(".")[2])))

    def require_library(self) -> None:
        if importlib.util.find_spec(library := _LIBRARIES[self.hub]) is None:
            raise SetupError(f"{self.hub}:NAME needs {library}. Run: pip install 'burnish[{self.hub}]'")


def hub_name(spec: str) -> HubName | None:
    hub, colon, rest = spec.partition(":")
    if not colon or hub not in _LIBRARIES:
        return None
    name, submodule = _split(rest, "#")
    name, revision = _split(name, "@")
    if not name:
        raise UsageError(f"{spec} names no model. Write {hub}:NAME, or {hub}:FOLDER.")
    return HubName(hub, name, revision, submodule)


def _split(text: str, sign: str) -> tuple[str, str]:
    """A folder's own name may hold the sign."""
    if sign not in text or os.path.exists(os.path.expanduser(text)):
        return text, ""
    before, _, after = text.rpartition(sign)
    return before, after
