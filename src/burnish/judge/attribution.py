"""Runs in a worker: follows which source module a running model is in."""

import contextlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

Mark = Callable[[str], None]
"""Hears the dotted path of the module that the work belongs to from now on."""

_COMMENT = re.compile(r"  # (?:\[[^\]]*\])? ?(.*)$")


@contextlib.contextmanager
def following_modules(model: nn.Module, mark: Mark) -> Iterator[None]:
    """The hooks are global, since one on a Transformer layer itself would turn its fast path off."""
    known: dict[int, tuple[nn.Module, str]] = {}  # Holding a module keeps its id from being reused.
    stack = [""]

    def adopt(root: nn.Module) -> None:
        for path, module in root.named_modules(prefix=stack[-1]):
            parts = (part for part in path.split(".") if part != "_orig_mod")  # From `torch.compile`.
            known.setdefault(id(module), (module, ".".join(parts)))

    def enter(module: nn.Module, *_: Any) -> None:
        if id(module) not in known:  # It is kept outside the model's tree, as a shipped agent's Program is.
            adopt(module)
        stack.append(known[id(module)][1])
        mark(stack[-1])

    def leave(*_: Any) -> None:
        stack.pop()
        mark(stack[-1])

    adopt(model)
    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
        yield


@contextlib.contextmanager
def following_lines(program: ModuleType, mark: Mark) -> Iterator[None]:
    """For a Program of the rules, whose `compute` calls no modules but names one in each line's comment."""
    # It is `compute_` where the Problem uses the plain name.
    named = (inspect.unwrap(x) for name, x in vars(program).items() if name.rstrip("_") == "compute")
    compute = next((x for x in named if inspect.isfunction(x) and x.__code__.co_varnames[:1] == ("w",)), None)
    if compute is None:
        yield
        return
    lines, first = inspect.getsourcelines(compute)
    paths = {n: found[1] for n, line in enumerate(lines, first) if (found := _COMMENT.search(line))}

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        mark(paths.get(frame.f_lineno, "") if event == "line" else "")
        return on_line

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code is compute.__code__ else None)
    try:
        yield
    finally:
        sys.settrace(before)
