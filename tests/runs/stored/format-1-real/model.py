# Written by Burnish. `ModelNew` takes the arguments and the weights of `Model`, and is faster on the
# inputs that `is_checked` accepts. This file does not need Burnish.

# ------------------------------- The reference --------------------------------

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x):
        y = self.norm(self.linear(x))
        return (y[:, None] - y[None]).mean(1)


def get_init_inputs():
    return [32]


def get_inputs():
    return [torch.randn(384, 32)]


# ------------------------------ The faster model ------------------------------

import torch
from torch import nn


class Candidate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x):
        y = self.norm(self.linear(x))
        return y - y.mean(0)


# ---------------------------- The guards around it ----------------------------

import copy
import inspect
import threading
from typing import Any

import torch

# What the fast path was checked for. Anything else takes the reference's path.
CHECKED_INIT = "width=32"


def is_checked(args):
    return (
        len(args) == 1
        and isinstance(args[0], torch.Tensor)
        and args[0].shape == (384, 32)
        and args[0].dtype == torch.float32
        and args[0].is_cpu
        and not (args[0].requires_grad and torch.is_grad_enabled())
        and args[0].is_contiguous()
    )


def build(model, args):
    """Runs on the first call, and again after the weights are loaded or moved."""
    if any(module.training for module in model.modules()):
        return on_reference_path(model)
    tensors = [x for x in torch.utils._pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
    device = (tensors[0] if tensors else torch.empty(0, device="cpu")).device
    init_args, init_kwargs, random_state = model._construction
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(random_state)
        fast = Candidate(*copy.deepcopy(init_args), **copy.deepcopy(init_kwargs))
    fast.eval()
    fast.to(device)
    fast.load_state_dict(model.state_dict(), strict=False)
    fast(*map_tensors(torch.clone, args))  # Lets it make its buffers outside inference mode.
    turns = Turns(device)

    def run(*args):
        with turns.lock, torch.no_grad():
            turns.follow_stream()
            return fast(*args)

    return run


def on_reference_path(model):
    return lambda *args: Model.forward(model, *args)


def map_tensors(function, value):
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, value)


class Turns:
    """Lets one call at a time use shared buffers, whatever its thread and stream."""

    def __init__(self, device):
        self.device, self.lock = device.index if device.type == "cuda" else None, threading.Lock()
        self.stream = None if self.device is None else torch.cuda.current_stream(self.device)
        self.handle = None

    def follow_stream(self):
        if self.device is not None and torch._C._cuda_getCurrentRawStream(self.device) != self.handle:
            stream = torch.cuda.current_stream(self.device)
            stream.wait_stream(self.stream)
            self.stream, self.handle = stream, stream.cuda_stream


def describe_init(kind: Any, args: Any, kwargs: Any) -> str:
    """The constructor's arguments, however they were passed and whatever their module is called."""

    def show(value: Any, depth: int = 0) -> Any:
        if isinstance(value, (list, tuple)):
            return [show(item, depth) for item in value]
        if isinstance(value, torch.Tensor):
            return value.shape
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


BUILDING = threading.RLock()  # Building may run a reference that calls `self.to`, and so `refresh`.


class ModelNew(Model):
    """Has the reference's parameters. After changing one in place, call `refresh()`."""

    _checked, _fast_path = False, None  # The reference's constructor may call the model.

    def __init__(self, *args, **kwargs):
        construction = *copy.deepcopy((args, kwargs)), torch.get_rng_state()
        checked = describe_init(Model, args, kwargs) == CHECKED_INIT
        super().__init__(*args, **kwargs)
        self._construction = construction
        self._checked, self._fast_path = checked, None
        for module in self.modules():
            module.register_load_state_dict_post_hook(self.refresh)

    def forward(self, *args, **kwargs):
        unusual = kwargs or self.training or torch.is_autocast_enabled("cpu")
        if unusual or not (self._checked and is_checked(args)):
            return super().forward(*args, **kwargs)
        run = self._fast_path or self._build_fast_path(args)
        return run(*args)

    def refresh(self, *_):
        """Forgets everything derived from the weights."""
        with BUILDING:
            self._fast_path = None

    def train(self, mode=True):
        if any(module.training != mode for module in self.modules()):
            self.refresh()  # Training changes weights and statistics in place.
        return super().train(mode)

    def _build_fast_path(self, args):
        # Tensors made in inference mode could not be written to outside it.
        with BUILDING, torch.inference_mode(False), torch.no_grad():
            self._fast_path = self._fast_path or build(self, args)
            return self._fast_path

    def _apply(self, *args, **kwargs):
        self.refresh()
        return super()._apply(*args, **kwargs)

    def __getstate__(self):
        return {**super().__getstate__(), "_fast_path": None}
