"""Sends each call down the fast path that was checked for it, or else down the reference's."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from burnish.calls.packing import Packing, tensors_in
from burnish.graph.shipped.first_call import FirstCall, Run, Shared

BUILDING = threading.RLock()  # Building may run a reference that calls `self.to`, and so `refresh`.


class Bucket(NamedTuple):
    """Calls of one shape, with so many positional arguments and these keywords."""

    unpack: Callable[..., Any]
    build: Callable[..., Run | None]
    positional: int
    keywords: tuple[str, ...] = ()


class Routes:
    def __init__(
        self, module: Any, forward: Run, buckets: Sequence[Bucket], shared: Shared, otherwise: Run
    ) -> None:
        self.module, self.forward, self.buckets, self.shared = module, forward, buckets, shared
        self.otherwise, self.weights = otherwise, list(module.parameters())
        self.runs: dict[Any, Run | None] = {}

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_respelled: bool = False) -> Any:
        for unpack, build, _, _ in self.buckets:
            if (tensors := unpack(args, kwargs)) is not None:
                if torch.is_grad_enabled():
                    return self.without_gradients(args, kwargs, tensors)
                run = self.runs.get(build)
                return run(*tensors) if run else self.first_call(build, args, kwargs, tensors)
        for bucket in () if is_respelled else self.buckets:
            if (other := self.respelled(args, kwargs, bucket)) and bucket.unpack(*other) is not None:
                return self.call(other[0], other[1], True)
        return self.otherwise(*args, **kwargs)

    def without_gradients(self, args: Any, kwargs: Any, tensors: Sequence[torch.Tensor]) -> Any:
        if any(x.requires_grad for x in tensors):
            return self.otherwise(*args, **kwargs)
        with torch.no_grad():
            result = self.call(args, kwargs, True)
        if not (weights := [x for x in self.weights if x.requires_grad]):
            return result
        packing = Packing(result)
        return packing.pack(NoGradients.apply(packing.take(result), *weights)) if packing.paths else result

    def first_call(self, build: Any, args: Any, kwargs: Any, tensors: Sequence[torch.Tensor]) -> Any:
        """Compiles and records, while other threads wait."""
        with BUILDING:
            if build not in self.runs:
                try:
                    self.runs[build] = None  # The reference may call itself.
                    call = FirstCall(self.forward, (args, kwargs), tensors, self.shared)
                    # Tensors made in inference mode could not be written to outside it.
                    with torch.inference_mode(False), torch.no_grad():
                        run = build(self.module, call)
                    if run:
                        gpu = next((x.device for x in (*tensors, *self.weights) if x.is_cuda), None)
                        is_doubtful = differs_here(self.shared.checked_on, gpu) and self.shared.repeatable
                        expected = call.expected() if is_doubtful else None
                        require_close(result := run(*tensors), expected)
                        self.runs[build] = run
                        return result
                except BaseException as error:  # An older GPU, less shared memory, no compiler.
                    del self.runs[build]
                    if isinstance(error, torch.OutOfMemoryError) or not isinstance(error, Exception):
                        raise
                    result = self.otherwise(*args, **kwargs)  # If this raises too, the call is at fault.
                    cause = f"{type(error).__name__}: {error}"
                    warnings.warn(
                        f"The fast path cannot run here, so the reference does. {cause}", stacklevel=2
                    )
                    self.runs[build] = None
                    return result
        return run(*tensors) if (run := self.runs[build]) else self.otherwise(*args, **kwargs)

    @functools.cached_property
    def parameters(self) -> tuple[list[str], set[str], dict[str, Any]]:
        """The names that may be passed either way, all that may be keywords, and the defaults."""
        known = inspect.signature(self.forward).parameters.values()
        names = [p.name for p in known if p.kind == p.POSITIONAL_OR_KEYWORD]
        defaults = {p.name: p.default for p in known if p.default is not p.empty}
        named = {p.name for p in known if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        return (
            ([], set(), {}) if any(p.kind == p.POSITIONAL_ONLY for p in known) else (names, named, defaults)
        )

    def respelled(self, args: Any, kwargs: Any, bucket: Bucket) -> Any:
        """The same call, with its arguments passed by position and by name as the bucket's are."""
        names, named, defaults = self.parameters
        given = dict(zip(names, args, strict=False)) | kwargs
        wanted, values = [*names[: bucket.positional], *bucket.keywords], defaults | given
        # A model may iterate over the keywords that it has no parameter for, so their order counts.
        loose = [[name for name in some if name not in named] for some in (kwargs, bucket.keywords)]
        if loose[0] != loose[1] or len(given) < len(args) + len(kwargs) or len(names) < bucket.positional:
            return None
        if wanted - values.keys() or any(
            given[name] is not defaults.get(name, self) for name in given.keys() - wanted
        ):
            return None
        return tuple(values[name] for name in names[: bucket.positional]), {
            k: values[k] for k in bucket.keywords
        }


class NoGradients(torch.autograd.Function):
    """A backward pass must fail loudly: skipping the weights would train the rest of a model wrongly."""

    @staticmethod
    def forward(ctx: Any, results: list[torch.Tensor], *weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(x.detach() for x in results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        raise RuntimeError(
            "The optimized model computes no gradients in eval mode. Call train() to get the reference's, "
            "or requires_grad_(False) if its weights are frozen."
        )


def require_close(result: Any, expected: Any) -> None:
    """Catches a gross fault of another compiler or GPU. `burnish check` is the real test."""
    for ours, theirs in zip(tensors_in(result), tensors_in(expected), strict=False):
        if theirs.is_floating_point() and ours.shape == theirs.shape:
            ordinary = theirs.abs() < torch.finfo(theirs.dtype).max
            ours, theirs = ours[ordinary].double(), theirs[ordinary].double()
            if not (ours - theirs).norm() <= 0.1 * theirs.norm():
                raise ArithmeticError("its first result is not the reference's")


@functools.cache
def differs_here(made_for: tuple[str, ...], device: torch.device | None) -> bool:
    """Warns, once, on another GPU or torch than the ones that the checks ran on."""
    gpu = [torch.cuda.get_device_name(device)] if device else []
    here = (*gpu, f"torch {torch.__version__.partition('+')[0]}")
    if here != made_for:
        warnings.warn(
            f"This model was optimized and checked for {', '.join(made_for)}, and runs on {', '.join(here)}. "
            "Each first call is compared with the reference. Run `burnish check` here for the full test.",
            stacklevel=2,
        )
    return here != made_for
