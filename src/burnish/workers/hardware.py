"""Runs in a worker: finds the device, so that the driver never imports torch."""

import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import psutil
import torch

from burnish.core.plain import to_plain
from burnish.core.problem import Environment


class Hardware:
    def describe(self, device: str | None, is_pinned: bool = False) -> dict[str, Any]:
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        device = device or ("cuda" if gpus else "cpu")
        identity = ""
        if device == "cpu":
            name, free = _processor(), psutil.virtual_memory().available
        elif (torch.device(device).index or 0) < gpus:
            name, (free, _) = torch.cuda.get_device_name(device), torch.cuda.mem_get_info(device)
            identity = str(getattr(torch.cuda.get_device_properties(device), "uuid", ""))
        elif torch.version.cuda is None:
            return {"missing": f"the installed torch ({torch.__version__}) is built without CUDA"}
        else:
            return {"missing": f"torch finds no {'such ' * is_pinned}GPU on this machine"}
        environment = Environment(device, name, str(torch.__version__), _triton())
        return {"environment": to_plain(environment), "free_bytes": free, "identity": identity}


def _triton() -> str | None:
    try:
        return importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
