"""Writes the tensor files of a Problem, and says what they hold by hash."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file

from burnish.core.problem import CONSTANTS, EXAMPLES, WEIGHTS


def save_tensors(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    """Of tensors that are views of the very same memory, as tied weights are, every name gets a copy."""
    save_file({name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}, path)


def hashes(folder: Path) -> dict[str, str]:
    """`Problem.files` for what `folder` holds."""
    found = {}
    for path in (folder / name for name in (WEIGHTS, EXAMPLES, CONSTANTS)):
        if path.exists():
            with path.open("rb") as file:
                found[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
