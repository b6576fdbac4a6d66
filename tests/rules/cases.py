"""Applies rewrites to small models, and compares what they emit with the reference on other weights."""

import operator
import random
import types

import torch
import torch.nn.functional as F
from torch import nn

from burnish.calls.packing import tensors_in
from burnish.graph.capture import capture
from burnish.graph.emit import emit
from burnish.graph.graph import is_constant
from burnish.rules.rewrites import rewrites
from tests.graph.bench import assert_same, vary

TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-10, torch.float16: 1e-2}
LAYERS = ("linear", "conv1d", "conv2d", "conv3d")
seeds = range(2)


class Case(nn.Module):
    """`function(self, *inputs)`, with each of `parts` as a submodule or a parameter."""

    def __init__(self, function, *inputs, **parts):
        super().__init__()
        self.function, self.inputs = function, inputs
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def chain(x, *layers):
    return Case(lambda m, x: m.layers(x), x, layers=nn.Sequential(*layers))


class _SideBySide(nn.Module):
    """One export for many cases, since each export takes a while."""

    def __init__(self, cases):
        super().__init__()
        self.cases = nn.ModuleList(cases)

    def forward(self, *inputs):
        return [case(*own) for case, own in zip(self.cases, inputs, strict=True)]


class Draw(random.Random):
    """Seeded choices. Consecutive seeds go through the dtypes."""

    def __init__(self, seed, dtypes=(torch.float64, torch.float16)):
        super().__init__(seed)
        torch.manual_seed(seed)
        self.dtype = dtypes[seed % len(dtypes)]

    def flag(self):
        return self.random() < 0.5

    def sizes(self, count, low, high):
        return tuple(self.randint(low, high) for _ in range(count))

    def tensor(self, *shape):
        """Contiguous, with its dimensions stored in reverse, or with gaps between its elements."""
        x = torch.randn(shape, dtype=self.dtype)
        strides = self.choice([x, _stored_in_reverse(x), torch.stack([x, x], -1)[..., 0]]).stride()
        return torch.empty_strided(shape, strides, dtype=self.dtype).copy_(x)  # A view is slow to export.

    def batch(self, channels, rank, low=5, high=7):
        """An input for `layer`. Some have no batch dimension."""
        leading = self.sizes(self.choice([0, 1, 1, 1] if rank else [0, 1, 2]), 1, 3)
        return self.tensor(*leading, channels, *self.sizes(rank, low, high))

    def window(self, rank):
        limits = {"kernel_size": (1, 3), "stride": (1, 2), "padding": (0, 2), "dilation": (1, 2)}
        return {name: self.sizes(rank, *limit) for name, limit in limits.items()}

    def layer(self, rank, inputs, outputs, kind="Conv", **options):
        """A linear layer for rank 0, else a convolution, by default a 1x1."""
        options = {"bias": self.flag(), "dtype": self.dtype} | options
        if not rank:
            return nn.Linear(inputs, outputs, options["bias"], dtype=self.dtype)
        return getattr(nn, f"{kind}{rank}d")(inputs, outputs, **({"kernel_size": 1} | options))


def _stored_in_reverse(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


class Rewritten:
    """The cases after `steps`. Making one checks that the emitted code agrees with the reference."""

    def __init__(self, cases, *steps, precision="native", tolerance=None, varied=True):
        self.model, self.inputs = _SideBySide(cases).eval(), [list(case.inputs) for case in cases]
        table = rewrites(precision, lambda: (self.model, self.inputs))
        with torch.no_grad():
            self.graph = capture(self.model, self.inputs)
            self.changed = [step for step in steps if table[step](self.graph)]
            self.graph.fx.lint()
            self.source = emit(self.graph)
        self.compute = self.source.partition("def compute(")[2]
        if varied:
            vary(self.model, 1)
        self.check(tolerance or TOLERANCES[self.inputs[0][0].dtype])

    def check(self, tolerance):
        program = {"torch": torch, "F": F, "operator": operator, "types": types}
        exec(self.source, program)
        with torch.no_grad():
            got = program["compute"](program["prepare"](self.model, "cpu"), *tensors_in(self.inputs))
            assert_same(got, self.model(*self.inputs), tolerance)

    def calls(self, *names):
        """The ops of these names that run in each call, or all of them."""
        nodes = [n for n in self.graph.fx.nodes if n.op == "call_function" and not is_constant(n)]
        return [node for node in nodes if not names or _name(node) in names]

    def count(self, *names):
        return len(self.calls(*names))

    @property
    def ops(self):
        return [_name(node) for node in self.calls()]


def _name(node):
    return getattr(node.target, "overloadpacket", node.target).__name__


def assert_stays(step, *cases):
    assert Rewritten(cases, step).changed == []
