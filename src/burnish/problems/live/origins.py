"""Tells what can be imported on another machine from what belongs to the user."""

import functools
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

_ALWAYS = {"torch", "triton", "numpy", "transformers", "timm", "torchvision"}
"""These are imported even from a checkout."""
_TORCH_HOMES = ("torch", "torch.nn", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")


def is_installed(module_name: str | None) -> bool:
    """Burnish itself counts as not installed, since a Program must run without it."""
    top = (module_name or "__main__").partition(".")[0]
    if top in ("__main__", "burnish") or top not in sys.modules:
        return False
    found = vars(sys.modules[top])
    place = found.get("__file__") or next(iter(found.get("__path__") or ()), None)
    return top in _ALWAYS or (_is_library(place) if place else top in sys.stdlib_module_names)


@functools.cache
def _is_library(place: str) -> bool:
    path = Path(place)
    in_packages = bool({"site-packages", "dist-packages"} & {*path.parts})
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def import_path(value: Any) -> tuple[str, str] | None:
    """The shortest module that offers `value`, and its dotted name there."""
    if isinstance(value, ModuleType):
        return None
    home = getattr(value, "__module__", None) or type(value).__module__
    names = [name for key in ("__qualname__", "__name__") if isinstance(name := getattr(value, key, 0), str)]
    if not names or not isinstance(home, str) or not is_installed(home):
        return None
    parts = home.split(".")
    homes = [".".join(parts[: count + 1]) for count in range(len(parts))]
    if parts[0] in ("torch", "builtins"):
        homes = [*_TORCH_HOMES, *homes] if parts[0] == "torch" else [*homes, *_TORCH_HOMES]
        names.append(f"Tensor.{names[-1]}")
    homes.insert(0, parts[0].lstrip("_") if parts[0] != "torch" else "")  # `operator` for `_operator`.
    return next(((x, name) for x in homes for name in names if _member(x, name) is value), None)


def exporter(name: str, value: Any) -> str | None:
    """The installed module in which `value`, such as a registry, goes by `name`."""
    modules = list(sys.modules.items())
    homes = [x for x, module in modules if getattr(module, "__dict__", {}).get(name, modules) is value]
    return min(filter(is_installed, homes), key=len, default=None)


def _member(module_name: str, dotted: str) -> Any:
    first, *rest = dotted.split(".")
    module = sys.modules.get(module_name)
    # Only transformers is asked for what it has not loaded: other packages warn, or import much.
    found = getattr(module, first, None) if module_name == "transformers" else None
    found = found or getattr(module, "__dict__", {}).get(first)
    for name in rest:
        found = getattr(found, name, None)
    return found
