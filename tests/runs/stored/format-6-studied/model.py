# Written by Burnish.
# Made from: wasteful.py; source ee5b65d8ba18d647; weights from seed 0
# Made for: AMD EPYC (cpu), torch 2.13.0+cpu
# Precision: native
# Measured: 0.0805 ms a call, 33.49x eager; relative error 8.7e-08; 227 outputs checked

# `ModelNew` takes the arguments and the weights of `Model`, and is faster on the calls that `unpack`
# accepts. This file does not need Burnish.

# ------------------------------- The reference --------------------------------

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(24, 8)

    def forward(self, x, y=None):
        return sum(self.linear(x).tanh() for _ in range(64)) / 64


def get_inputs():
    return [torch.randn(12, 24)]


# ------------------------------ The faster model ------------------------------

import torch
import torch.nn.functional as F
from torch import nn


class Candidate(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(24, 8)

    def forward(self, x, y=None):
        return self.linear(x.view(12, 24)).tanh()
# 0


# ----------------------- What fast paths are built with -----------------------

import collections
import copy
import enum
import functools
import inspect
import operator
import threading
import types
import warnings
from collections.abc import Callable
from collections.abc import Sequence
from typing import Any
from typing import NamedTuple

import torch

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


Trail = tuple[tuple[bool, Any], ...]


def assemble(kind: Any, items: dict[Any, Any], fields: dict[str, Any], mirrored: Sequence[str] = ()) -> Any:
    """The inverse of `contents`. The `mirrored` items are attributes too."""
    if issubclass(kind, tuple):
        value = getattr(kind, "_make", kind)(list(items.values()))
    else:
        value = kind.__new__(kind)
    if isinstance(value, list):
        list.extend(value, items.values())
    elif isinstance(value, dict):
        base: Any = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        for key, item in items.items():
            base.__setitem__(value, key, item)
    for name, item in (*fields.items(), *((name, items[name]) for name in mirrored)):
        object.__setattr__(value, name, item)
    return value


def contents(value: Any) -> tuple[dict[Any, Any], dict[str, Any]] | None:
    """The items and the attributes of `value`, read past any code of its own. None if it is a leaf."""
    if isinstance(
        value, (torch.Tensor, torch.Size, torch.SymInt, torch.SymFloat, torch.SymBool, enum.Enum)
    ) or callable(value):
        return None
    fields = dict(getattr(value, "__dict__", ()))
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    fields |= {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    for base in (collections.OrderedDict, dict):
        if isinstance(value, base):
            items = dict(base.items(value))
            return items, {name: x for name, x in fields.items() if name not in items or items[name] is not x}
    for sequence in (list, tuple):
        if isinstance(value, sequence):
            return dict(enumerate(sequence.__iter__(value))), fields  # type: ignore[arg-type]
    is_plain = type(value).__new__ is object.__new__ or isinstance(value, types.SimpleNamespace)
    return ({}, fields) if fields and is_plain else None


class Packing:
    """The form of one value, without its tensors."""

    def __init__(self, example: Any) -> None:
        self.paths: list[Trail] = []
        self.pack = self._packer(example, (), ())
        """Makes a value of this form from tensors, in the order of `take`."""

    def take(self, value: Any) -> list[torch.Tensor]:
        tensors = []
        for path in self.paths:
            item = value
            for is_attribute, key in path:
                item = getattr(item, key) if is_attribute else item[key]
            tensors.append(item)
        return tensors

    def _packer(self, value: Any, path: Trail, around: tuple[int, ...]) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, torch.Tensor):
            self.paths.append(path)
            return operator.itemgetter(len(self.paths) - 1)
        if id(value) in around or (found := contents(value)) is None:
            return lambda _, leaf=value: leaf  # type: ignore[misc]
        kind = type(value)
        items: dict[Any, Any] = {}
        fields: dict[str, Any] = {}
        for packers, parts in zip((items, fields), found, strict=True):
            for key, part in parts.items():
                packers[key] = self._packer(part, (*path, (packers is fields, key)), (*around, id(value)))
        if kind in (list, tuple):
            return lambda tensors: kind([pack(tensors) for pack in items.values()])
        mirrored = [name for name in getattr(value, "__dict__", ()) if name not in fields]
        return lambda tensors: assemble(
            kind,
            {key: pack(tensors) for key, pack in items.items()},
            {name: pack(tensors) for name, pack in fields.items()},
            mirrored,
        )


BUILDING = threading.RLock()  # Building may run a reference that calls `self.to`, and so `refresh`.


class Bucket(NamedTuple):
    """Calls of one shape, with so many positional arguments and these keywords."""

    unpack: Callable[..., Any]
    build: Callable[..., Run | None]
    positional: int
    keywords: tuple[str, ...] = ()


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


def tensors_in(value: Any) -> list[torch.Tensor]:
    return Packing(value).take(value)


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


def describe_init(kind: Any, args: Any, kwargs: Any) -> str:
    """The constructor's arguments, however they were passed and whatever their module is called."""

    def show(value: Any, depth: int = 0) -> Any:
        if isinstance(value, (list, tuple)):
            return [show(item, depth) for item in value]
        if isinstance(value, torch.Tensor):
            # A constructor may turn a few values into Python numbers. Larger tensors are weights.
            return value.tolist() if value.numel() <= 16 and not value.is_meta else value.shape
        if isinstance(value, dict):
            return {key: show(item, depth) for key, item in value.items()}
        if isinstance(value, (set, frozenset)):
            return sorted(map(repr, value))
        if inspect.isfunction(value) and value.__name__ == "<lambda>":
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return "lambda", show([value.__code__.co_names, value.__code__.co_consts, cells], depth)
        if inspect.isclass(value) or inspect.isroutine(value):
            return getattr(value, "__qualname__", None)
        if type(value).__repr__ is object.__repr__:
            fields = getattr(value, "__dict__", {}) if depth < 3 else {}  # Objects can form a cycle.
            return type(value).__qualname__, show(fields, depth + 1)
        text, marker, _ = repr(value).partition(" at 0x")
        return text if marker else value

    bound = inspect.signature(kind.__init__).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return ", ".join(f"{name}={show(value)!r}" for name, value in list(bound.arguments.items())[1:])


class Turns:
    def __init__(self, device: torch.device) -> None:
        self.device, self.lock = device.index if device.type == "cuda" else None, threading.Lock()
        self.stream: Any = None if self.device is None else torch.cuda.current_stream(self.device)
        self.handle: Any = None

    def follow_stream(self) -> None:
        if self.device is not None and torch._C._cuda_getCurrentRawStream(self.device) != self.handle:
            stream = torch.cuda.current_stream(self.device)
            stream.wait_stream(self.stream)
            self.stream, self.handle = stream, stream.cuda_stream


def in_turns(run: Run, device: torch.device) -> Run:
    turns = Turns(device)

    def take_a_turn(*tensors: torch.Tensor) -> Any:
        with turns.lock:
            turns.follow_stream()
            return run(*tensors)

    return take_a_turn


COUNTING = threading.Lock()
BUCKETS = []


# ------------------------------- The fast path --------------------------------

def unpack(args, kwargs):
    """The call's tensors, if it is like those that were checked."""
    if (
        len(args) == 1
        and not kwargs
        and isinstance(args[0], torch.Tensor)
        and args[0].shape == (12, 24)
        and args[0].dtype == torch.float32
        and args[0].is_cpu
        and args[0].is_contiguous()
    ):
        return (args[0],)


def build(model, call):
    """Runs on the first call, and again after the weights are loaded or moved."""
    device = call.tensors[0].device
    init_args, init_kwargs, random_state = model._construction
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(random_state)
        fast = Candidate(*copy.deepcopy(init_args), **copy.deepcopy(init_kwargs))
    fast.eval()
    fast.to(device)
    fast.load_state_dict(model.state_dict(), strict=False)
    run = in_turns(call.through(fast), device)
    run(*call.copies())  # Lets it make its buffers outside inference mode.
    return run


BUCKETS.append(Bucket(unpack, build, 1))


# --------------------------------- The guards ---------------------------------

# What the fast paths were checked for. Anything else takes the reference's path.
CHECKED_ON = ('torch 2.13.0',)
CHECKED_INIT = ""
CHECKED_DTYPES = [torch.float32]


class ModelNew(Model):
    """Has the reference's parameters. After changing one in place, call `refresh()`."""

    graph_memory_cap = None
    """Bytes that its CUDA graphs may hold together; None is a quarter of the GPU. Set it before a call."""
    reference_calls = 0
    """How many calls no fast path served."""
    _checked, _routes = False, None  # The reference's constructor may call the model.

    def __init__(self, *args, **kwargs):
        construction = *copy.deepcopy((args, kwargs)), torch.get_rng_state()
        checked = describe_init(Model, args, kwargs) == CHECKED_INIT
        super().__init__(*args, **kwargs)
        self._construction = construction
        self._checked, self._routes, self.reference_calls = checked, None, 0
        for module in self.modules():
            module.register_load_state_dict_post_hook(self.refresh)

    @functools.wraps(Model.forward, ("__doc__",), ())
    def forward(self, *args, **kwargs):
        if self.training or not self._checked or torch.is_autocast_enabled("cpu"):
            return self._on_reference_path(*args, **kwargs)
        return (self._routes or self._find_routes()).call(args, kwargs)

    @property
    def graph_memory(self):
        """Bytes that its CUDA graphs hold now."""
        return self._routes.shared.graph_memory if self._routes else 0

    def refresh(self, *_):
        """Forgets everything derived from the weights."""
        with BUILDING:
            self._routes = None

    def train(self, mode=True):
        if any(module.training != mode for module in self.modules()):
            self.refresh()  # Training changes weights and statistics in place.
        return super().train(mode)

    def _on_reference_path(self, *args, **kwargs):
        with COUNTING:
            vars(self)["reference_calls"] = self.reference_calls + 1
        return super().forward(*args, **kwargs)

    def _find_routes(self):
        with BUILDING:
            if self._routes is None:
                weights = [*self.parameters(), *self.buffers()]
                converted = any(x.is_floating_point() and x.dtype not in CHECKED_DTYPES for x in weights)
                buckets = [] if converted or any(module.training for module in self.modules()) else BUCKETS
                shared = Shared(self.graph_memory_cap, CHECKED_ON)
                self._routes = Routes(self, super().forward, buckets, shared, self._on_reference_path)
            return self._routes

    def _apply(self, *args, **kwargs):
        self.refresh()
        return super()._apply(*args, **kwargs)

    def __getstate__(self):
        return {**super().__getstate__(), "_routes": None}
