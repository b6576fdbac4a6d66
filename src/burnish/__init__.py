"""A PyTorch model in, a faster checked program out."""

from typing import TYPE_CHECKING

from burnish.core.lazy import importer as _importer

if TYPE_CHECKING:
    from burnish.api.check import check
    from burnish.api.load import load
    from burnish.api.optimize_module import Optimized, optimize
    from burnish.core.errors import BurnishError
    from burnish.core.example import Example
    from burnish.core.verdict import Verdict

__all__ = ["BurnishError", "Example", "Optimized", "Verdict", "check", "load", "optimize"]

_HOMES = {
    "BurnishError": "core.errors",
    "Verdict": "core.verdict",
    "check": "api.check",
    "load": "api.load",
    "Example": "core.example",
    "Optimized": "api.optimize_module",
    "optimize": "api.optimize_module",
}

# So that `burnish --help` and the workers load only what they need.
__getattr__ = _importer(__name__, _HOMES)
