"""What a fast path is built from: the first call that takes it, and what its model's fast paths share."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import torch

from burnish.calls.packing import Packing

Run = Callable[..., Any]


class Shared:
    """Lasts until the model's weights are loaded or moved."""

    def __init__(
        self, graph_memory_cap: int | None, checked_on: tuple[str, ...], repeatable: bool = True
    ) -> None:
        """`repeatable` says that one more call changes nothing."""
        self.graph_memory_cap, self.graph_memory = graph_memory_cap, 0
        self.checked_on, self.repeatable = checked_on, repeatable
        self.derived: dict[Any, list[torch.Tensor]] = collections.defaultdict(list)


class FirstCall:
    """A fast path takes a call's tensors one by one, in the order of `tensors`."""

    def __init__(self, forward: Run, arguments: Any, tensors: Sequence[torch.Tensor], shared: Shared) -> None:
        self.forward, self.tensors, self.shared = forward, tensors, shared
        self.pack = Packing(arguments).pack

    def copies(self) -> list[torch.Tensor]:
        return [x.clone() for x in self.tensors]

    def through(self, function: Run) -> Run:
        """`function` takes the arguments as the reference does."""
        pack = self.pack

        def run(*tensors: torch.Tensor) -> Any:
            args, kwargs = pack(tensors)
            return function(*args, **kwargs)

        return run

    def expected(self) -> Any:
        return self.through(self.forward)(*self.copies())

    def share(self, w: Any) -> Any:
        """Each bucket derives its own weights, and most come out the same."""
        for name, x in vars(w).items():
            if isinstance(x, torch.Tensor):
                alike = self.shared.derived[name, x.shape, x.stride(), x.dtype, x.device]
                if (known := next((y for y in alike if torch.equal(x, y)), None)) is None:
                    alike.append(x)
                else:
                    setattr(w, name, known)
        return w


def packed(run: Run, call: FirstCall) -> Run:
    """`run` returns a list of tensors, and the reference an object that holds them."""
    pack = Packing(call.expected()).pack
    return lambda *tensors: pack(run(*tensors))


def autocasting(call: FirstCall, device: torch.device, dtype: torch.dtype, compile_it: bool = False) -> Run:
    expected, forward = call.expected(), call.forward
    result = Packing(expected)
    dtypes = [x.dtype for x in result.take(expected)]

    def narrow(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
        with torch.autocast(device.type, dtype, cache_enabled=False):
            tensors = result.take(forward(*args, **kwargs))
        return [x.to(wanted) for x, wanted in zip(tensors, dtypes, strict=True)]

    run = call.through(torch.compile(narrow, dynamic=False) if compile_it else narrow)
    return lambda *tensors: result.pack(run(*tensors))


def search_cudnn(run: Run, call: FirstCall) -> None:
    """cuDNN times its algorithms now, and keeps the winners."""
    searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        run(*call.copies())
    finally:
        torch.backends.cudnn.benchmark = searching


def keep(module: Any, name: str, tensor: torch.Tensor) -> None:
    """Stores what the reference stores, without the microseconds that `Module.__setattr__` takes."""
    (module._buffers if name in module._buffers else vars(module))[name] = tensor
