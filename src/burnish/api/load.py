"""Loads a Run's best Program into the caller's process."""

import contextlib
import hashlib
import os
import random
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from burnish.core.errors import SetupError, UsageError
from burnish.runs.run import read_model, read_result


def load(
    run: str | os.PathLike[str],
    state_dict: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
) -> nn.Module:
    """The Run's `ModelNew` in eval mode, with `state_dict` loaded, or the weights that it was checked with.

    `device` defaults to the kind that the Run used. This runs `model.py`, so load only Runs that you trust.
    """
    folder = Path(run)
    result = read_result(folder)
    environment = result.environment
    try:
        target = torch.device(device or ("cuda" if environment and environment.on_gpu else "cpu"))
    except RuntimeError:
        raise UsageError(f"The device must be cpu, cuda or cuda:N, not {device!r}.") from None
    if target.type == "cuda" and not torch.cuda.is_available():
        raise SetupError('There is no GPU here. With device="cpu" the model runs on the reference\'s path.')
    source = read_model(folder)
    # Dynamo and Triton look a function's module up by name, and two Runs must not share one.
    module = types.ModuleType(f"burnish_model_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = str(folder.resolve() / "model.py")
    if (loaded := sys.modules.setdefault(module.__name__, module)) is module:
        try:
            with _seeded(result.seed):
                exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[module.__name__]
            raise
    with _seeded(result.seed):
        arguments: list[Any] = getattr(loaded, "get_init_inputs", list)() or []
    with _seeded(result.seed):
        model: nn.Module = loaded.ModelNew(*arguments)
    model.eval()
    model.to(target)
    if state_dict is not None:
        try:
            model.load_state_dict(state_dict)
        except RuntimeError as error:
            raise UsageError(f"These weights are not those of the model in {folder}. {error}") from None
    return model


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the host's generators as the judge does, and gives the caller's states back."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
