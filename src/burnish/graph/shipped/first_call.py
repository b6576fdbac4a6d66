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
        self.is_flat = not arguments[1] and list(map(id, arguments[0])) == list(map(id, tensors))

    def copies(self) -> list[torch.Tensor]:
        return [x.clone() for x in self.tensors]

    def through(self, function: Run) -> Run:
        """`function` takes the arguments as the reference does."""
        if self.is_flat:
            return function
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


def widened(run: Run, call: FirstCall, narrow: torch.dtype) -> Run:
    """Undoes what autocast does to a result's dtypes. Each call's result may have a structure of its own."""
    first = Packing(expected := call.expected())
    dtypes = {path: x.dtype for path, x in zip(first.paths, first.take(expected), strict=True)}
    usual = {} if narrow in dtypes.values() else {narrow: torch.float32}

    def run_and_widen(*tensors: torch.Tensor) -> Any:
        packing = Packing(result := run(*tensors))
        pairs = zip(packing.paths, packing.take(result), strict=True)
        return packing.pack([x.to(dtypes.get(path) or usual.get(x.dtype, x.dtype)) for path, x in pairs])

    return run_and_widen


def search_cudnn(run: Run, call: FirstCall) -> None:
    """cuDNN times its algorithms now, and keeps the winners."""
    searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        run(*call.copies())
    finally:
        torch.backends.cudnn.benchmark = searching
