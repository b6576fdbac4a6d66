"""Runs in a worker: a Problem's code, alive."""

import contextlib
import importlib.util
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from burnish.core.errors import ProblemError
from burnish.core.problem import Problem

_REQUIRED = {
    "Model": "a torch.nn.Module subclass",
    "get_inputs": "a function that returns the list of arguments for forward",
}
_ADVICE = {
    FileNotFoundError: "A copy of it runs in a folder of its own, so name files by absolute path.",
    ModuleNotFoundError: "Install that module; the files beside a problem cannot be imported.",
}


def import_source(source: str, name: str) -> ModuleType:
    """Imports from a real file, because Triton and tracebacks read their functions' source."""
    path = Path.cwd() / f"{name}.py"
    path.write_text(source, encoding="utf-8", errors="replace")
    # Under its plain name, a Program could import the Problem, and then fail once it is shipped alone.
    spec = importlib.util.spec_from_file_location(f"_judged_{name}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def plain_attributes(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, torch.Tensor]]:
    """Tensors kept outside parameters and buffers, as (dotted name, owner, name, tensor)."""
    for prefix, module in model.named_modules():
        for name, value in list(vars(module).items()):
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}".lstrip("."), module, name, value


class Reference:
    def __init__(self, problem: Problem, device: str) -> None:
        self.problem = problem
        self.device = torch.device(device)
        if self.device.type == "cuda":
            self.device = torch.device("cuda", self.device.index or 0)
            torch.cuda.set_device(self.device)
            # The host's threads only set up weights here, and many workers share its cores.
            torch.set_num_threads(1)
        seed_everything(problem.seed)
        with self.blame("Importing it"):
            self._module = import_source(problem.source, "problem")
        for name, what in _REQUIRED.items():
            if not callable(getattr(self._module, name, None)):
                raise ProblemError(f"The problem {problem.name} does not define {name}. Add {what}.")
        self.kind = self._module.Model

    def init_inputs(self) -> list[Any]:
        seed_everything(self.problem.seed)
        with self.blame("get_init_inputs()"):
            return list(getattr(self._module, "get_init_inputs", list)() or [])

    def construct(self, kind: Callable[..., Any]) -> nn.Module:
        """Every constructor, the reference's and a Program's, runs under the same seed."""
        arguments = self.init_inputs()
        seed_everything(self.problem.seed)
        model = kind(*arguments)
        if not isinstance(model, nn.Module):
            raise TypeError(f"{type(model).__name__} must be a torch.nn.Module")
        model.eval()
        model.to(self.device)
        return model

    def model(self) -> nn.Module:
        with self.blame("Model(*get_init_inputs())"):
            model = self.construct(self.kind)
        if any(map(nn.parameter.is_lazy, model.parameters())):
            raise ProblemError(
                f"The problem {self.problem.name} has a lazy layer, whose weights do not exist until its "
                "first call. Give the layer its sizes, as nn.Linear does in place of nn.LazyLinear."
            )
        return model

    def draw(self, seed: int) -> list[Any]:
        with self.blame("get_inputs()"):
            try:
                seed_everything(seed)
                with self.device:  # Gigabytes take seconds to draw on the host.
                    inputs = self._module.get_inputs()
            except (RuntimeError, TypeError):  # It uses NumPy or a host generator.
                seed_everything(seed)
                inputs = self._module.get_inputs()
        if not isinstance(inputs, list | tuple):
            raise ProblemError(
                f"In the problem {self.problem.name}, get_inputs() returns {type(inputs).__name__}. "
                "Return the list of arguments for forward, such as [x]."
            )
        return list(tree_map_only(torch.Tensor, lambda x: x.detach().to(self.device), list(inputs)))

    @contextlib.contextmanager
    def blame(self, what: str) -> Iterator[None]:
        """Turns an exception in the user's code into an error that names their line."""
        try:
            yield
        except ProblemError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(Path.cwd() / "problem.py")]
            place = f" at line {lines[-1]}" if lines else ""
            cause = str(error).strip().partition("\n")[0]
            advice = next(
                (text for kind, text in _ADVICE.items() if isinstance(error, kind)),
                f"Make it run in plain PyTorch on {self.device.type} first.",
            )
            raise ProblemError(
                f"The problem {self.problem.name} does not run. {what} raised {type(error).__name__}{place}: "
                f"{cause.rstrip('.')}. {advice}"
            ) from error
