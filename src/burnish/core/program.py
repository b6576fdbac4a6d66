"""A Program: one Python source file that defines `ModelNew`."""

import functools
import hashlib
import re
from dataclasses import dataclass
from typing import Literal

Origin = Literal["reference", "baseline", "rules", "agent", "user"]


@dataclass(frozen=True)
class Program:
    source: str
    origin: Origin = "user"
    label: str = ""
    steps: tuple[str, ...] = ()
    """The rules' steps that it applies, by name."""
    parent: str | None = None
    """The id of the Program that it was derived from."""
    query: str | None = None
    """The id of the Query whose reply it came from."""

    @functools.cached_property
    def id(self) -> str:
        return hashlib.sha256(self.source.encode(errors="replace")).hexdigest()[:16]

    @functools.cached_property
    def needs_compiler(self) -> bool:
        """Whether its first call in a new process runs Inductor."""
        return "torch.compile(" in self.source or bool(re.search(r"@torch\.compile\b", self.source))

    @property
    def needs_toolkit(self) -> bool:
        return bool(re.search(r"""["'/]nvcc["']|\bcuda_sources=|\b_compile_kernel\(""", self.source))
